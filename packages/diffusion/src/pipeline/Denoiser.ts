import { setImmediate } from "node:timers/promises";
import {
  type Arena,
  type Device,
  type Graphed,
  graphed,
  type StreamEvent,
  scope,
  type Tensor,
  WarpfuseError,
} from "@warpfuse/core";
import { disposeAll, retain } from "@warpfuse/core/kit";
import { concat } from "@warpfuse/layers";
import { eulerStep, type RopeTable, ropeTable } from "@warpfuse/ops";
import type { ImageModel } from "../families/Family.ts";
import type { Half, Latents, Reference, StepInputs, Transformer } from "../models/networks.ts";
import type { Grid } from "./Grid.ts";
import type { ImageRequest } from "./ImageRequest.ts";

/** A checked request, with any pictures to edit. */
interface Job extends ImageRequest {
  readonly promptEmbeds: NonNullable<ImageRequest["promptEmbeds"]>;
  readonly grid: Grid;
  readonly steps: number;
  readonly guidance: number;
  readonly references: readonly Reference[];
}

export interface Denoised {
  /** `[1, tokens, latentWidth]`, which the caller disposes. */
  readonly latents: Latents;
  /** The device's mean time for a step after the first, which may have captured a graph. */
  readonly stepMilliseconds: number | undefined;
}

/** With graphs for this many geometries, all are dropped. They share one arena, so each costs little. */
const MOST_GRAPHS = 32;

/** Turns noise into an image's packed latents. */
export class Denoiser implements Disposable {
  readonly #device: Device;
  readonly #model: ImageModel;
  readonly #transformer: Transformer;
  readonly #arena: Arena;
  #step: Graphed<StepInputs, Latents, [noisy: number]>;
  /** The latest geometry's. */
  #angles: (RopeTable & { readonly key: string }) | undefined;
  #isDisposed = false;

  constructor(device: Device, model: ImageModel, transformer: Transformer) {
    this.#device = device;
    this.#model = model;
    this.#transformer = transformer;
    this.#arena = device.arena();
    this.#step = this.#newStep();
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    for (const it of [this.#step, this.#arena, this.#angles?.cos, this.#angles?.sin]) it?.[Symbol.dispose]();
  }

  #newStep(): Graphed<StepInputs, Latents, [noisy: number]> {
    return graphed((inputs: StepInputs, noisy: number) => this.#transformer.velocity(inputs, noisy), {
      arena: this.#arena,
      maxEntries: MOST_GRAPHS + 1,
    });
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

  async #velocity(inputs: StepInputs, noisy: number): Promise<Latents> {
    if (this.#transformer.cachesPrompt) return this.#transformer.velocity(inputs, noisy);
    if (this.#step.audit().entries.length >= MOST_GRAPHS) {
      this.#step.dispose();
      this.#step = this.#newStep();
    }
    await this.#step.warmUp(inputs, noisy);
    return this.#step(inputs, noisy);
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

  async denoise(job: Job): Promise<Denoised> {
    const { grid, steps, guidance, promptEmbeds, pooledEmbeds, negativeEmbeds, references, noise, seed } = job;
    const { latentWidth, boundsGuidance = false } = this.#model.rules;
    const device = this.#device;
    const transformer = this.#transformer;
    this.expectRunning(job.signal);
    const noisy = grid.rows * grid.columns;
    const sigmas = this.#model.schedule(steps, noisy);
    const { prompts, ...own } = scope(() => {
      const half = (it: Tensor): Half => it.to(device).cast("bfloat16").select(0, 0);
      const following = transformer.cachesPrompt ? [] : references.map((it) => half(it.latents));
      const image = concat([device.empty([noisy, latentWidth], "bfloat16"), ...following], 0);
      const shape = [noisy, latentWidth];
      return {
        image,
        noisyRows: image.narrow(0, 0, noisy),
        x: noise ? noise.to(device).cast("float32").clone().reshape(shape) : device.randn(shape, "float32", { seed }),
        modulations: transformer.modulations(device, sigmas.slice(0, -1), guidance, pooledEmbeds && half(pooledEmbeds)),
        prompts: [promptEmbeds, ...(negativeEmbeds ? [negativeEmbeds] : [])].map((it) => {
          const angles = this.#anglesFor(it.shape[1], job);
          return { text: transformer.embedText(half(it), { ...angles, references }), ...angles };
        }),
      };
    });
    const { image, noisyRows, x, modulations } = own;
    const guiding = negativeEmbeds && { guidance, isBounded: boundsGuidance };
    try {
      const stepMilliseconds = await this.#runSteps(job, async (step) => {
        scope(() => void noisyRows.copyFrom(x.cast("bfloat16")));
        using modulation = modulations.select(0, step);
        using velocity = await this.#velocity({ ...prompts[0], image, modulation }, noisy);
        using negative = guiding && (await this.#velocity({ ...prompts[1], image, modulation }, noisy));
        eulerStep({ x, velocity, negative }, { size: sigmas[step + 1] - sigmas[step], ...guiding, out: x }).dispose();
      });
      return { latents: x.reshape([1, noisy, latentWidth]), stepMilliseconds };
    } finally {
      for (const it of [own, ...prompts]) disposeAll(it);
    }
  }
}
