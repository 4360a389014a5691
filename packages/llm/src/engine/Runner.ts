import { type Device, type Graph, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, disposeAll } from "@warpfuse/core/kit";
import { resetCounts, sample, samplingSettings } from "@warpfuse/ops";
import { packBatch } from "../models/Batch.ts";
import { type Cache, PAGE_SIZE } from "../models/Cache.ts";
import { type Decoder, forward } from "../models/Decoder.ts";
import type { Sampling } from "./Engine.ts";

type Logits = Tensor<"float32">;

const SLOT = 0;

function range(length: number): number[] {
  return Array.from({ length }, (_, i) => i);
}

/** The tensors that a decoding step reads, at addresses that its graph keeps. */
function stepInputs(device: Device, vocabulary: number, maxContext: number, pages: readonly number[]) {
  const list = (values: readonly number[]): Tensor<"int32"> => device.tensor(values, [values.length], "int32");
  return {
    token: list([0]),
    /** The token's position, and the sequence's length with it: two neighbours of `counting`. */
    cursor: list([0, 1]),
    counting: list(range(maxContext + 1)),
    pageTable: device.tensor(pages, [1, pages.length], "int32"),
    cuSeqlens: list([0, 1]),
    slots: list([SLOT]),
    accepted: list([1]),
    settings: device.tensor(samplingSettings({ temperature: 0 }), [1, 8], "float32"),
    seeds: device.zeros([1], "int64"),
    counts: device.zeros([1, vocabulary], "int32"),
  };
}

/** Queues the passes of one sequence at a time. Nothing here waits for the device. */
export class Runner implements Disposable {
  readonly model: Decoder;
  readonly maxContext: number;
  readonly #cache: Cache;
  /** The sequence has every page, in order, so a token's row in the cache is its position. */
  readonly #pages: readonly number[];
  readonly #inputs: ReturnType<typeof stepInputs>;
  readonly #step: Graph<Logits>;
  readonly #owned: readonly Disposable[];

  /** Once made, it owns `owned`: whatever holds the memory of the model and the cache. */
  constructor(model: Decoder, cache: Cache, maxContext: number, owned: readonly Disposable[]) {
    this.model = model;
    this.maxContext = maxContext;
    this.#cache = cache;
    this.#owned = owned;
    this.#pages = range(ceilDiv(maxContext, PAGE_SIZE));
    this.#inputs = scope(() => stepInputs(this.device, model.config.vocabulary, maxContext, this.#pages));
    try {
      // Kernels load on first use, which a capture does not allow.
      this.#decode().dispose();
      this.#step = this.device.capture(() => this.#decode());
    } catch (error) {
      disposeAll(this.#inputs);
      throw error;
    }
  }

  get device(): Device {
    return this.model.embeddings.device;
  }

  /** `[1]`: the last token chosen, which the next step reads. */
  get token(): Tensor<"int32"> {
    return this.#inputs.token;
  }

  #decode(): Logits {
    const { token, cursor, pageTable, cuSeqlens, slots, accepted } = this.#inputs;
    return scope(() => {
      const [positions, lengths] = [cursor.narrow(0, 0, 1), cursor.narrow(0, 1, 1)];
      const batch = { ids: token, positions, cacheRows: positions, cuSeqlens, lengths, pageTable, slots, accepted };
      const logits = forward(this.model, batch, this.#cache);
      this.#sample(logits);
      return logits;
    });
  }

  #sample(logits: Logits): void {
    const { token, cursor, settings, seeds, counts, slots } = this.#inputs;
    using positions = cursor.narrow(0, 1, 1);
    sample({ logits, settings, seeds, positions, counts, slots }, { out: token });
  }

  /** A copy within the device, so that a step needs no upload. */
  #moveTo(position: number): void {
    using numbers = this.#inputs.counting.narrow(0, position, 2);
    this.#inputs.cursor.copyFrom(numbers);
  }

  /** Runs the tokens from position `first`, where 0 begins a new sequence. Gives the last `wanted` rows' logits. */
  prefill(ids: readonly number[], first: number, wanted: number): Logits {
    if (first === 0) this.#cache.clear(SLOT);
    const chunk = { ids, first, pages: this.#pages, slot: SLOT, wanted };
    return scope(() => forward(this.model, packBatch(this.device, [chunk]), this.#cache));
  }

  /** Takes up a job's settings, and chooses `token` from the logits of its prompt's last row. */
  chooseFirst(logits: Logits, prompt: readonly number[], { seed, ...sampling }: Sampling): void {
    const { settings, seeds, counts, slots } = this.#inputs;
    settings.write(samplingSettings(sampling));
    seeds.write([seed]);
    using seen = this.device.tensor(prompt, [prompt.length], "int32");
    resetCounts({ counts, slot: slots, prompt: seen });
    this.#moveTo(prompt.length - 1);
    this.#sample(logits);
  }

  /** Runs `token` at `position`, and replaces it with the next. The logits are the runner's, until the next step. */
  step(position: number): Logits {
    this.#moveTo(position);
    return this.#step.replay();
  }

  [Symbol.dispose](): void {
    for (const it of [this.#step, this.#step.result, ...Object.values(this.#inputs), ...this.#owned]) {
      it[Symbol.dispose]();
    }
  }
}
