import { type Arena, type Device, padToBucket, scope } from "@warpfuse/core";
import { copyRows } from "@warpfuse/ops";
import type { TokenLogprob } from "./Engine.ts";
import type { Capacity } from "./fitCapacity.ts";
import { CURSOR, createMachine, disposeMachine, type Machine, type ModelParts } from "./Machine.ts";
import {
  type DraftsAt,
  type Pass,
  type PassOutput,
  type Prefill,
  type Step,
  sampledRowsOf,
  type WriteMasks,
} from "./Pass.ts";
import { finishPrefill, followingIds, forwardPrefill, type TakeLogits } from "./prefill.ts";
import { readDrafts, readPromptLogprobs, readTokens } from "./readBack.ts";
import { StepGraphs } from "./StepGraphs.ts";
import { forwardHalf, samplingHalf, step } from "./step.ts";
import { likelyShapes, type StepShape, sizesUpTo } from "./stepShapes.ts";

/** A masked pass whose forward half is queued. It must be finished before any other pass is run. */
export interface OpenPass {
  /** Settles when the passes before this one are done, which is when its forward half begins. */
  readonly drafts: Promise<DraftsAt>;
  finish(writeMasks?: WriteMasks): Promise<PassOutput>;
}

/** For a promise that nobody waits for once something before it has failed, which is reported in its place. */
function mayBeAbandoned<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** Queues passes on the device. A step replays the graph of its shape; all graphs share one arena. */
export class Runner implements Disposable {
  readonly machine: Machine;
  readonly capacity: Capacity;
  readonly device: Device;
  readonly #sizes: readonly number[];
  readonly #arena: Arena;
  readonly #graphs: Readonly<Record<"step" | "forwardHalf" | "samplingHalf", StepGraphs>>;
  /** The tensors that an open prefill has left for its second half. */
  #unfinished: Disposable | undefined;
  #owned: readonly Disposable[] = [];

  /** Once made, it owns `owned`: whatever holds the memory of the model and the cache. */
  constructor(parts: ModelParts, capacity: Capacity, owned: readonly Disposable[]) {
    this.capacity = capacity;
    this.device = parts.model.embeddings.device as Device;
    this.#sizes = sizesUpTo(capacity.requests);
    this.#arena = this.device.arena();
    this.machine = createMachine(parts, capacity);
    const graphsOf = (work: typeof step): StepGraphs =>
      new StepGraphs(this.device, this.#arena, (shape) => work(this.machine, shape));
    this.#graphs = { step: graphsOf(step), forwardHalf: graphsOf(forwardHalf), samplingHalf: graphsOf(samplingHalf) };
    try {
      if (this.device.kind === "cuda") this.#warmUp();
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
    this.#owned = owned;
  }

  /**
   * Queues a whole pass. The result settles when the tokens are known, and without any when the pass is done. A masked
   * pass gets no masks this way, which suits the ranks that take rank 0's tokens.
   */
  run(pass: Pass, takeLogits?: TakeLogits): Promise<PassOutput> {
    if (pass.isMasked) return this.open(pass, takeLogits).finish();
    const shape = this.#writeRows(pass);
    return pass.kind === "prefill" ? this.#openPrefill(pass, takeLogits)() : this.#step(pass, shape);
  }

  /** Queues the first half of a masked pass. `takeLogits` is for the chunks that want them. */
  open(pass: Pass, takeLogits?: TakeLogits): OpenPass {
    const shape = this.#writeRows(pass);
    const drafts = mayBeAbandoned(readDrafts(this.machine.cursors, pass.depth));
    const queueRest = pass.kind === "prefill" ? this.#openPrefill(pass, takeLogits) : this.#openStep(pass, shape);
    return {
      drafts,
      finish: (writeMasks) => {
        if (writeMasks) this.machine.masks.write(writeMasks);
        return queueRest();
      },
    };
  }

  [Symbol.dispose](): void {
    this.#unfinished?.[Symbol.dispose]();
    for (const graphs of Object.values(this.#graphs)) graphs[Symbol.dispose]();
    this.#arena.dispose();
    disposeMachine(this.machine);
    for (const it of this.#owned) it[Symbol.dispose]();
  }

  /** These steps are nothing but padding. Other shapes, and masked steps, are captured once they are in use. */
  #warmUp(): void {
    for (const shape of likelyShapes(this.capacity)) {
      this.#graphs.step.run(shape);
      this.#graphs.step.capture(shape);
    }
  }

  /** Tells the device a pass's sequences, and the drafts that the host has for them. Only a step is padded. */
  #writeRows(pass: Pass): StepShape {
    const { table, cursors } = this.machine;
    const { depth, drafts } = pass;
    const rows = sampledRowsOf(pass);
    const size = pass.kind === "step" ? padToBucket(rows.length, this.#sizes) : rows.length;
    if (size > 0) table.write(rows, size);
    if (drafts?.length) {
      scope(() => {
        const source = this.device.tensor(drafts, [pass.rows.length, depth], "int32");
        const { slots } = table.rows(0, pass.rows.length);
        copyRows({ source, target: cursors.narrow(1, CURSOR.drafts, depth), to: slots });
      });
    }
    return { size, depth };
  }

  #step(pass: Step, shape: StepShape): Promise<PassOutput> {
    const { currentStream, kind } = this.device;
    const isTimed = kind === "cuda" && this.capacity.choosesDepth && this.#graphs.step.isCaptured(shape);
    const start = isTimed ? currentStream.record() : undefined;
    this.#graphs.step.run(shape);
    const reads = Promise.all([start && currentStream.record().elapsedSince(start), readTokens(this.machine, pass)]);
    return mayBeAbandoned(reads.then(([milliseconds, output]) => ({ ...output, milliseconds })));
  }

  #openStep(pass: Step, shape: StepShape): () => Promise<PassOutput> {
    this.#graphs.forwardHalf.run(shape);
    return () => {
      this.#graphs.samplingHalf.run(shape);
      return mayBeAbandoned(readTokens(this.machine, pass));
    };
  }

  #openPrefill(pass: Prefill, takeLogits: TakeLogits | undefined): () => Promise<PassOutput> {
    const { chunks } = pass;
    const slices = chunks.map((): Promise<TokenLogprob[]>[] => []);
    this.#unfinished?.[Symbol.dispose]();
    const forward = forwardPrefill(this.machine, pass, this.capacity.rows.scored, (n, first, logits) => {
      const { wantsLogits, promptLogprobs: top } = chunks[n];
      if (wantsLogits) takeLogits?.(n, first, logits);
      if (top === undefined) return;
      const ids = followingIds(chunks[n], -1).slice(first, first + logits.shape[0]);
      slices[n].push(mayBeAbandoned(readPromptLogprobs(logits, ids, top)));
    });
    this.#unfinished = forward;
    return () => {
      using finished = forward;
      let read: Promise<PassOutput> | undefined;
      finishPrefill(this.machine, pass, finished, () => {
        read = mayBeAbandoned(readTokens(this.machine, pass));
      });
      const tokens = read ?? this.device.currentStream.synchronize().then(() => ({ tokens: [] }));
      const scores = slices.map(async (parts) => (await Promise.all(parts)).flat());
      return mayBeAbandoned(
        Promise.all([tokens, ...scores]).then(([output, ...promptLogprobs]) => ({ ...output, promptLogprobs })),
      );
    };
  }
}
