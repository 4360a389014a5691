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
import { eulerStep, type RopeTable, ropeTable } from "@warpfuse/ops";
import { type Half, modulationsOf, type StepInputs, type Transformer, velocity } from "../models/transformer.ts";
import { CHANNELS } from "../models/transformerConfig.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import { type Grid, type Kind, positionsOf } from "./positions.ts";
import type { Schedule } from "./schedule.ts";

type Latents = Tensor<"float32">;

/** A checked request, with the packed latents of any image to edit. */
interface Job extends ImageRequest {
  readonly promptEmbeds: NonNullable<ImageRequest["promptEmbeds"]>;
  readonly grid: Grid;
  readonly steps: number;
  readonly guidance: number;
  readonly reference: Latents | undefined;
}

interface Parts {
  readonly device: Device;
  readonly kind: Kind;
  readonly model: Transformer;
  readonly schedule: Schedule;
}

/** With graphs for this many geometries, all are dropped. They share one arena, so each costs little. */
const MOST_GRAPHS = 32;

/** Turns noise into an image's packed latents. */
export class Denoiser implements Disposable {
  readonly #parts: Parts;
  readonly #arena: Arena;
  #step: Graphed<StepInputs, Latents, [noisy: number]>;
  /** The latest geometry's. */
  #angles: (RopeTable & { readonly key: string }) | undefined;
  #isDisposed = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#arena = parts.device.arena();
    this.#step = this.#newStep();
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    for (const it of [this.#step, this.#arena, this.#angles?.cos, this.#angles?.sin]) it?.[Symbol.dispose]();
  }

  #newStep(): Graphed<StepInputs, Latents, [noisy: number]> {
    return graphed((inputs: StepInputs, noisy: number) => velocity(this.#parts.model, inputs, noisy), {
      arena: this.#arena,
      maxEntries: MOST_GRAPHS + 1,
    });
  }

  /** Gives handles of the caller's own. */
  #anglesFor(textTokens: number, grid: Grid): RopeTable {
    const [{ device, kind, model }, key] = [this.#parts, [textTokens, grid.rows, grid.columns].join()];
    if (this.#angles?.key !== key) {
      const { cos, sin } = ropeTable(device, positionsOf(kind, textTokens, grid), { axes: model.config.ropeAxes });
      for (const it of [this.#angles?.cos, this.#angles?.sin]) it?.dispose();
      this.#angles = { key, cos: retain(cos), sin: retain(sin) };
    }
    return { cos: this.#angles.cos.contiguous(), sin: this.#angles.sin.contiguous() };
  }

  async #velocity(inputs: StepInputs, noisy: number): Promise<Latents> {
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

  async #report(end: StreamEvent, progress: { done: number; total: number }, { onStep, signal }: Job): Promise<void> {
    await end.synchronize();
    // On the CPU nothing has waited, and a signal could not have been heard.
    await setImmediate();
    this.expectRunning(signal);
    onStep?.(progress);
    this.expectRunning(signal);
  }

  /** `[1, tokens, 64]` */
  async denoise(request: Job): Promise<Latents> {
    const { device, kind, model, schedule } = this.#parts;
    const { grid, steps, guidance } = request;
    const { promptEmbeds, pooledEmbeds, negativeEmbeds, reference, noise, seed, signal } = request;
    this.expectRunning(signal);
    const noisy = grid.rows * grid.columns;
    const sigmas = schedule(steps, noisy);
    const { prompts, ...own } = scope(() => {
      const half = (it: Tensor): Half => it.to(device).cast("bfloat16").select(0, 0);
      const image = device.empty([reference ? 2 * noisy : noisy, CHANNELS], "bfloat16");
      if (reference) image.narrow(0, noisy, noisy).copyFrom(half(reference));
      const shape = [noisy, CHANNELS];
      return {
        ...{ image, front: image.narrow(0, 0, noisy) },
        x: noise ? noise.to(device).cast("float32").clone().reshape(shape) : device.randn(shape, "float32", { seed }),
        modulations: modulationsOf(model, device, sigmas.slice(0, -1), guidance, pooledEmbeds && half(pooledEmbeds)),
        prompts: [promptEmbeds, ...(negativeEmbeds ? [negativeEmbeds] : [])].map((it) => ({
          text: model.text.forward(half(it)),
          ...this.#anglesFor(it.shape[1], grid),
        })),
      };
    });
    const { image, front, x, modulations } = own;
    const guiding = negativeEmbeds && { guidance, isBounded: kind === "longcat" };
    try {
      // One step is always queued behind the one that is waited for, so the device never idles.
      let earlier: StreamEvent | undefined;
      for (let step = 0; step <= steps; step++) {
        if (step < steps) {
          scope(() => void front.copyFrom(x.cast("bfloat16")));
          using modulation = modulations.select(0, step);
          using velocity = await this.#velocity({ ...prompts[0], image, modulation }, noisy);
          using negative = guiding && (await this.#velocity({ ...prompts[1], image, modulation }, noisy));
          eulerStep({ x, velocity, negative }, { size: sigmas[step + 1] - sigmas[step], ...guiding, out: x }).dispose();
        }
        const latest = device.currentStream.record();
        if (earlier) await this.#report(earlier, { done: step, total: steps }, request);
        earlier = latest;
      }
      return x.reshape([1, noisy, CHANNELS]);
    } finally {
      for (const it of [own, ...prompts]) disposeAll(it);
    }
  }
}
