import { type Arena, type Device, type Graph, padToBucket, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, disposeAll } from "@warpfuse/core/kit";
import { PAGE_SIZE } from "../models/Cache.ts";
import { DRAFTS, type Machine, prefill, type Stepped, score, step } from "./Machine.ts";
import type { Made, Pass } from "./Pass.ts";
import { RequestTable } from "./RequestTable.ts";
import { readBack } from "./readBack.ts";
import type { Capacity } from "./Scheduler.ts";

export interface PassResult {
  /** It settles when the tokens are known, and without any when the pass is done. */
  readonly made: Promise<Made>;
  /** Of a scoring or a step, for each of its rows. They are the runner's, until its next pass. */
  readonly logits?: Tensor<"float32">;
}

/** The batch sizes that have a graph. A padded row costs no traffic for states or keys, only its share of the products. */
function bucketsUpTo(most: number): number[] {
  const buckets = [1, 2, 3, 4, 6, 8, 12, 16];
  for (let size = 24; size < most; size += size < 64 ? 8 : 32) buckets.push(size);
  return [...buckets.filter((it) => it < most), most];
}

function lastingTensors(device: Device, vocabulary: number, { slots, requests, drafts }: Capacity) {
  const every = (rows: number): Tensor<"int32"> =>
    device.tensor(
      Array.from({ length: requests + 1 }, (_, n) => n * rows),
      [requests + 1],
      "int32",
    );
  return {
    cursors: device.zeros([slots, DRAFTS + drafts], "int32"),
    counts: device.zeros([slots, vocabulary], "int32"),
    bounds: { single: every(1), step: every(drafts + 1) },
  };
}

/** Queues passes on the device. A step replays the graph of its batch size; all graphs share one arena. */
export class Runner implements Disposable {
  readonly machine: Machine;
  readonly capacity: Capacity;
  readonly device: Device;
  readonly #buckets: readonly number[];
  readonly #arena: Arena;
  readonly #graphs = new Map<number, Graph<Stepped>>();
  #scored: Tensor<"float32"> | undefined;
  #owned: readonly Disposable[] = [];

  /** Once made, it owns `owned`: whatever holds the memory of the model and the cache. */
  constructor(parts: Pick<Machine, "model" | "draftHead" | "cache">, capacity: Capacity, owned: readonly Disposable[]) {
    const { embeddings, config } = parts.model;
    this.capacity = capacity;
    this.device = embeddings.device as Device;
    this.#buckets = bucketsUpTo(capacity.requests);
    this.#arena = this.device.arena();
    const tensors = scope(() => lastingTensors(this.device, config.vocabulary, capacity));
    const pages = ceilDiv(capacity.maxContext + capacity.drafts, PAGE_SIZE);
    this.machine = { ...parts, ...tensors, table: new RequestTable(this.device, capacity.requests, pages) };
    try {
      // A step of padding loads the kernels, which a capture does not allow. The CPU records a graph when it needs it.
      for (const size of this.device.kind === "cuda" ? this.#buckets.toReversed() : []) {
        disposeAll({ ...step(this.machine, size) });
        this.#graphFor(size);
      }
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
    this.#owned = owned;
  }

  #graphFor(size: number): Graph<Stepped> {
    const graph = this.#graphs.get(size) ?? this.device.capture(() => step(this.machine, size), { arena: this.#arena });
    this.#graphs.set(size, graph);
    return graph;
  }

  run(pass: Pass): PassResult {
    this.#scored?.dispose();
    let [made, logits]: Partial<[PassResult["made"], PassResult["logits"]]> = [];
    const read = (stepped: Stepped): void => {
      made = readBack(stepped, pass.kind === "step" ? pass.rows : pass.chunks.flatMap((it) => it.ending ?? []));
      // If the rest of the pass throws, nobody waits for it.
      made.catch(() => {});
    };
    if (pass.kind === "step") {
      const size = padToBucket(pass.rows.length, this.#buckets);
      this.machine.table.write(pass.rows, size);
      const stepped = this.#graphFor(size).replay();
      read(stepped);
      logits = stepped.logits;
    } else if (pass.kind === "scoring") logits = this.#scored = score(this.machine, pass);
    else prefill(this.machine, pass, read);
    return { made: made ?? this.device.currentStream.synchronize().then(() => ({ tokens: [] })), logits };
  }

  [Symbol.dispose](): void {
    const { table, cursors, counts, bounds } = this.machine;
    const graphs = [...this.#graphs.values()].flatMap((it) => [it, it.result.tokens, it.result.logits]);
    const tensors = [cursors, counts, bounds.single, bounds.step, this.#scored];
    for (const it of [...graphs, this.#arena, table, ...tensors, ...this.#owned]) it?.[Symbol.dispose]();
  }
}
