import { type Arena, type Device, type Graph, padToBucket, type Tensor } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import type { NewTokens } from "./chooseTokens.ts";
import type { TokenLogprob } from "./Engine.ts";
import type { Capacity } from "./fitCapacity.ts";
import { createMachine, disposeMachine, type Machine, type ModelParts } from "./Machine.ts";
import type { DraftsAt, Pass, PassOutput, Prefill, Step, WriteMasks } from "./Pass.ts";
import { followingIds, prefill, type TakeLogits } from "./prefill.ts";
import { readDrafts, readPromptLogprobs, readTokens } from "./readBack.ts";
import { forwardHalf, samplingHalf, step } from "./step.ts";

export interface PassHooks {
  /** For a masked prefill, on rank 0. */
  readonly writeMasks?: WriteMasks;
  /** For the chunks that want logits. */
  readonly takeLogits?: TakeLogits;
}

export interface QueuedPass {
  /** It settles when the tokens are known, and for a pass without any when the pass is done. */
  readonly output: Promise<PassOutput>;
  /** Of a step, for each of its rows. They are the runner's, until its next pass. */
  readonly logits?: Tensor<"float32">;
}

/** A masked step whose forward pass is queued. It must be finished before any other pass is run. */
export interface OpenStep {
  /** Settles when the passes before the step are done, which is when its forward pass begins. */
  readonly drafts: Promise<DraftsAt>;
  finish(writeMasks?: WriteMasks): QueuedPass;
}

/** The batch sizes that have a graph. A padded row reads no states or keys, and costs only its share of the GEMMs. */
function bucketsUpTo(most: number): number[] {
  const buckets = [1, 2, 3, 4, 6, 8, 12, 16];
  for (let size = 24; size < most; size += size < 64 ? 8 : 32) buckets.push(size);
  return [...buckets.filter((it) => it < most), most];
}

/** For a promise that nobody waits for once something before it has failed, which is reported in its place. */
function mayBeAbandoned<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** Queues passes on the device. A step replays the graph of its batch size; all graphs share one arena. */
export class Runner implements Disposable {
  readonly machine: Machine;
  readonly capacity: Capacity;
  readonly device: Device;
  readonly #buckets: readonly number[];
  readonly #arena: Arena;
  readonly #stepGraphs = new Map<number, Graph<NewTokens>>();
  /** The halves of masked steps. They are captured on first use, so a model that never needs them loads no slower. */
  readonly #forwardGraphs = new Map<number, Graph<void>>();
  readonly #samplingGraphs = new Map<number, Graph<NewTokens>>();
  #owned: readonly Disposable[] = [];

  /** Once made, it owns `owned`: whatever holds the memory of the model and the cache. */
  constructor(parts: ModelParts, capacity: Capacity, owned: readonly Disposable[]) {
    this.capacity = capacity;
    this.device = parts.model.embeddings.device as Device;
    this.#buckets = bucketsUpTo(capacity.requests);
    this.#arena = this.device.arena();
    this.machine = createMachine(parts, capacity);
    try {
      if (this.device.kind === "cuda") this.#warmUp();
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
    this.#owned = owned;
  }

  /** Queues a whole pass. A masked step gets no masks this way, which suits the ranks that take rank 0's tokens. */
  run(pass: Pass, hooks: PassHooks = {}): QueuedPass {
    if (pass.kind === "prefill") return { output: this.#prefill(pass, hooks) };
    if (pass.isMasked) return this.open(pass).finish();
    return this.#replay(this.#graph(this.#stepGraphs, step, this.#writeRows(pass)), pass);
  }

  /** Queues the first half of a masked step. */
  open(pass: Step): OpenStep {
    const size = this.#writeRows(pass);
    const forward = this.#graph(this.#forwardGraphs, forwardHalf, size);
    const sampling = this.#graph(this.#samplingGraphs, samplingHalf, size);
    const drafts = mayBeAbandoned(readDrafts(this.machine.cursors));
    forward.replay();
    return {
      drafts,
      finish: (writeMasks) => {
        if (writeMasks) this.machine.masks.write(writeMasks);
        return this.#replay(sampling, pass);
      },
    };
  }

  [Symbol.dispose](): void {
    for (const graph of [...this.#stepGraphs.values(), ...this.#samplingGraphs.values()]) {
      graph.dispose();
      disposeAll({ ...graph.result });
    }
    for (const graph of this.#forwardGraphs.values()) graph.dispose();
    this.#arena.dispose();
    disposeMachine(this.machine);
    for (const it of this.#owned) it[Symbol.dispose]();
  }

  /** Steps of nothing but padding load the kernels, which cannot be done during a capture. */
  #warmUp(): void {
    for (const size of this.#buckets.toReversed()) {
      disposeAll({ ...step(this.machine, size) });
      this.#graph(this.#stepGraphs, step, size);
    }
    forwardHalf(this.machine, 1);
    disposeAll({ ...samplingHalf(this.machine, 1) });
  }

  #graph<T>(graphs: Map<number, Graph<T>>, work: (machine: Machine, size: number) => T, size: number): Graph<T> {
    const graph = graphs.get(size) ?? this.device.capture(() => work(this.machine, size), { arena: this.#arena });
    graphs.set(size, graph);
    return graph;
  }

  /** Gives the batch size, with its padding. */
  #writeRows({ rows }: Step): number {
    const size = padToBucket(rows.length, this.#buckets);
    this.machine.table.write(rows, size);
    return size;
  }

  #replay(graph: Graph<NewTokens>, { rows }: Step): QueuedPass {
    const result = graph.replay();
    return { output: mayBeAbandoned(readTokens(result, rows)), logits: result.logits };
  }

  #prefill(pass: Prefill, { writeMasks, takeLogits }: PassHooks): Promise<PassOutput> {
    const { chunks } = pass;
    const slices = chunks.map((): Promise<TokenLogprob[]>[] => []);
    let firstTokens: Promise<PassOutput> | undefined;
    prefill(this.machine, pass, {
      scoredRows: this.capacity.rows.scored,
      writeMasks,
      takeLogits(n, first, logits) {
        const { wantsLogits, promptLogprobs: top } = chunks[n];
        if (wantsLogits) takeLogits?.(n, first, logits);
        if (top === undefined) return;
        const ids = followingIds(chunks[n], -1).slice(first, first + logits.shape[0]);
        slices[n].push(mayBeAbandoned(readPromptLogprobs(logits, ids, top)));
      },
      takeTokens(tokens) {
        const rows = chunks.flatMap(({ firstRow }) => firstRow ?? []);
        firstTokens = mayBeAbandoned(readTokens(tokens, rows));
      },
    });
    const tokens = firstTokens ?? this.device.currentStream.synchronize().then(() => ({ tokens: [] }));
    const scores = slices.map(async (parts) => (await Promise.all(parts)).flat());
    return mayBeAbandoned(
      Promise.all([tokens, ...scores]).then(([output, ...promptLogprobs]) => ({ ...output, promptLogprobs })),
    );
  }
}
