import { randomInt } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { type Arena, type Device, type Graphed, graphed, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import { ropeTable, scaledAdd } from "@warpfuse/ops";
import { type Half, modulationsOf, type StepInputs, type Transformer, velocity } from "../models/transformer.ts";
import { CHANNELS } from "../models/transformerConfig.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import { type Grid, type Kind, positionsOf } from "./positions.ts";
import type { Schedule } from "./schedule.ts";

type Latents = Tensor<"float32">;

/** A checked request, with the packed latents of any image to edit. */
interface Job extends ImageRequest {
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

/** Classifier-free guidance. With `isBounded`, no token's velocity becomes longer than the prompt's own. */
function guided(
  own: ArrayLike<number>,
  negative: ArrayLike<number>,
  guidance: number,
  isBounded: boolean,
): Float32Array {
  const all = Float32Array.from(own, (it, i) => negative[i] + guidance * (it - negative[i]));
  for (let first = 0; isBounded && first < all.length; first += CHANNELS) {
    let [before, after] = [0, 0];
    for (let i = first; i < first + CHANNELS; i++) [before, after] = [before + own[i] ** 2, after + all[i] ** 2];
    const factor = Math.min(Math.sqrt(before) / (Math.sqrt(after) + 1e-8), 1);
    for (let i = first; i < first + CHANNELS; i++) all[i] *= factor;
  }
  return all;
}

/** Turns noise into an image's packed latents. */
export class Denoiser implements Disposable {
  readonly #parts: Parts;
  readonly #arena: Arena;
  #step: Graphed<StepInputs, Latents, [noisy: number]>;
  #isDisposed = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#arena = parts.device.arena();
    this.#step = this.#newStep();
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    for (const it of [this.#step, this.#arena]) it[Symbol.dispose]();
  }

  #newStep(): Graphed<StepInputs, Latents, [noisy: number]> {
    return graphed((inputs: StepInputs, noisy: number) => velocity(this.#parts.model, inputs, noisy), {
      arena: this.#arena,
      maxEntries: MOST_GRAPHS + 1,
    });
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

  /** `[1, tokens, 64]` */
  async denoise(request: Job): Promise<Latents> {
    const { device, kind, model, schedule } = this.#parts;
    const { grid, steps, guidance } = request;
    const {
      promptEmbeds,
      pooledEmbeds,
      negativeEmbeds,
      reference,
      noise,
      seed = randomInt(2 ** 47),
      onStep,
      signal,
    } = request;
    this.expectRunning(signal);
    const noisy = grid.rows * grid.columns;
    const sigmas = schedule(steps, noisy);
    const { prompts, ...own } = scope(() => {
      const half = (it: Tensor): Half => it.to(device).cast("bfloat16");
      const shape = [1, noisy, CHANNELS];
      const image = device.empty([1, reference ? 2 * noisy : noisy, CHANNELS], "bfloat16");
      if (reference) image.narrow(1, noisy, noisy).copyFrom(half(reference));
      return {
        ...{ image, front: image.narrow(1, 0, noisy), scale: device.empty([CHANNELS], "float32") },
        x: noise ? noise.to(device).cast("float32").clone() : device.randn(shape, "float32", { seed }),
        modulations: modulationsOf(model, device, sigmas.slice(0, -1), guidance, pooledEmbeds && half(pooledEmbeds)),
        prompts: [promptEmbeds, ...(negativeEmbeds ? [negativeEmbeds] : [])].map((it) => ({
          text: model.text.forward(half(it)),
          ...ropeTable(device, positionsOf(kind, it.shape[1], grid), { axes: model.config.ropeAxes }),
        })),
      };
    });
    const { image, front, scale, x, modulations } = own;
    try {
      for (let step = 0; step < steps; step++) {
        scope(() => void front.copyFrom(x.cast("bfloat16")));
        using modulation = modulations.select(0, step);
        using y = await this.#velocity({ ...prompts[0], image, modulation }, noisy);
        if (negativeEmbeds) {
          using other = await this.#velocity({ ...prompts[1], image, modulation }, noisy);
          y.write(guided(await y.toArray(), await other.toArray(), guidance, kind === "longcat"));
        }
        scope(() => void scaledAdd({ x, y, scale: scale.fill(sigmas[step + 1] - sigmas[step]) }, { out: x }));
        await device.currentStream.synchronize();
        // On the CPU nothing above has waited, and a signal could not have been heard.
        await setImmediate();
        this.expectRunning(signal);
        onStep?.({ done: step + 1, total: steps });
      }
      return x.contiguous();
    } finally {
      for (const it of [own, ...prompts]) disposeAll(it);
    }
  }
}
