import { setImmediate } from "node:timers/promises";
import { type Device, type StreamEvent, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { disposeAll, retain } from "@warpfuse/core/kit";
import { concat } from "@warpfuse/layers";
import { eulerStep, type RopeTable, ropeTable } from "@warpfuse/ops";
import type { ImageModel } from "../families/Family.ts";
import type { Half, Latents, Reference, StepInputs, Transformer } from "../models/networks.ts";
import type { Grid } from "./Grid.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import { firstStep, noised, restoreKept, type Start } from "./repainting.ts";
import { StepGraphs } from "./StepGraphs.ts";

/** A checked request, with any pictures to edit. */
export interface Job extends ImageRequest {
  readonly promptEmbeds: NonNullable<ImageRequest["promptEmbeds"]>;
  readonly grid: Grid;
  readonly steps: number;
  readonly guidance: number;
  readonly references: readonly Reference[];
  readonly start?: Start | undefined;
}

export interface Denoised {
  /** `[1, tokens, latentWidth]`, which the caller disposes. */
  readonly latents: Latents;
  /** The device's mean time for a step after the first, which may have captured a graph. */
  readonly stepMilliseconds: number | undefined;
}

/** Turns noise into an image's packed latents. */
export class Denoiser implements Disposable {
  readonly #device: Device;
  readonly #model: ImageModel;
  readonly #transformer: Transformer;
  readonly #graphs: StepGraphs;
  /** The latest geometry's. */
  #angles: (RopeTable & { readonly key: string }) | undefined;
  #isDisposed = false;

  constructor(device: Device, model: ImageModel, transformer: Transformer) {
    this.#device = device;
    this.#model = model;
    this.#transformer = transformer;
    this.#graphs = new StepGraphs(device);
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    for (const it of [this.#graphs, this.#angles?.cos, this.#angles?.sin]) it?.[Symbol.dispose]();
  }

  /** Drops the graphs of a transformer whose weights are about to be freed. */
  forget(transformer: Transformer): void {
    this.#graphs.forget(transformer);
  }

  /** The RoPE table of a geometry, as new handles that the caller disposes. */
  #anglesFor(textTokens: number, { grid, references }: Job): RopeTable {
    const key = JSON.stringify([textTokens, grid, references.map((it) => [it.grid, it.place])]);
    if (this.#angles?.key !== key) {
      const positions = this.#model.positions(textTokens, grid, references);
      const { cos, sin } = ropeTable(this.#device, positions, { axes: this.#transformer.ropeAxes });
      for (const it of [this.#angles?.cos, this.#angles?.sin]) it?.dispose();
      this.#angles = { key, cos: retain(cos), sin: retain(sin) };
    }
    return { cos: this.#angles.cos.contiguous(), sin: this.#angles.sin.contiguous() };
  }

  expectRunning(signal: AbortSignal | undefined): void {
    if (this.#isDisposed) throw new WarpfuseError("ERR_DISPOSED", "the model has been disposed");
    signal?.throwIfAborted();
  }

  async #report(end: StreamEvent, done: number, { steps, onStep, signal }: Job): Promise<void> {
    await end.synchronize();
    // On the CPU nothing has waited, and a signal could not have been heard.
    await setImmediate();
    this.expectRunning(signal);
    onStep?.({ done, total: steps });
    this.expectRunning(signal);
  }

  /** Queues each step and reports its end. Gives `Denoised.stepMilliseconds`. */
  async #runSteps(job: Job, queue: (step: number) => Promise<void>): Promise<number | undefined> {
    const { steps } = job;
    // On a GPU one step is always queued behind the one that is waited for, so the device never idles.
    const ahead = this.#device.kind === "cpu" ? 0 : 1;
    const ends: StreamEvent[] = [];
    for (let step = 0; step < steps + ahead; step++) {
      if (step < steps) {
        await queue(step);
        ends.push(this.#device.currentStream.record());
      }
      if (step >= ahead) await this.#report(ends[step - ahead], step - ahead + 1, job);
    }
    return steps > 1 ? (await ends[steps - 1].elapsedSince(ends[0])) / (steps - 1) : undefined;
  }

  /** `transformer` may be one with LoRAs, in place of the model's own. */
  async denoise(job: Job, transformer = this.#transformer): Promise<Denoised> {
    const { grid, steps, guidance, promptEmbeds, pooledEmbeds, negativeEmbeds, references, start, seed } = job;
    const { latentWidth, boundsGuidance = false } = this.#model.rules;
    const device = this.#device;
    this.expectRunning(job.signal);
    const noisy = grid.rows * grid.columns;
    const sigmas = this.#model.schedule(steps, noisy).slice(start ? firstStep(steps, start.strength) : 0);
    const { prompts, ...own } = scope(() => {
      const half = (it: Tensor): Half => it.to(device).cast("bfloat16").select(0, 0);
      const following = transformer.cachesPrompt ? [] : references.map((it) => half(it.latents));
      const image = concat([device.empty([noisy, latentWidth], "bfloat16"), ...following], 0);
      const shape = [noisy, latentWidth];
      const noise = job.noise
        ? job.noise.to(device).cast("float32").clone().reshape(shape)
        : device.randn(shape, "float32", { seed });
      return {
        image,
        noise,
        noisyRows: image.narrow(0, 0, noisy),
        x: start ? noised(start, noise, sigmas[0]) : noise.clone(),
        modulations: transformer.modulations(device, sigmas.slice(0, -1), guidance, pooledEmbeds && half(pooledEmbeds)),
        prompts: [promptEmbeds, ...(negativeEmbeds ? [negativeEmbeds] : [])].map((it) => {
          const angles = this.#anglesFor(it.shape[1], job);
          return { text: transformer.embedText(half(it), { ...angles, references }), ...angles };
        }),
      };
    });
    const { image, noisyRows, noise, x, modulations } = own;
    const velocityOf = async (inputs: StepInputs): Promise<Latents> =>
      transformer.cachesPrompt
        ? transformer.velocity(inputs, noisy)
        : this.#graphs.velocity(transformer, inputs, noisy);
    const guiding = negativeEmbeds && { guidance, isBounded: boundsGuidance };
    try {
      const stepMilliseconds = await this.#runSteps({ ...job, steps: sigmas.length - 1 }, async (step) => {
        scope(() => void noisyRows.copyFrom(x.cast("bfloat16")));
        using modulation = modulations.select(0, step);
        using velocity = await velocityOf({ ...prompts[0], image, modulation });
        using negative = guiding && (await velocityOf({ ...prompts[1], image, modulation }));
        eulerStep({ x, velocity, negative }, { size: sigmas[step + 1] - sigmas[step], ...guiding, out: x }).dispose();
        if (start) restoreKept(x, start, noise, sigmas[step + 1]);
      });
      return { latents: x.reshape([1, noisy, latentWidth]), stepMilliseconds };
    } finally {
      for (const it of [own, ...prompts]) disposeAll(it);
    }
  }
}
