import { callSynchronously } from "../expectations.ts";
import { expectMethodArguments } from "../surplusArguments.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { ArenaMemory } from "./ArenaMemory.ts";
import type { Recording } from "./Backend.ts";
import type { Held, Queue } from "./Queue.ts";
import type { Runtime } from "./Runtime.ts";

interface Holdings {
  /** Segments, with an eager step between each two. */
  readonly steps: Recording[];
  readonly storages: Held[];
  readonly arena: ArenaMemory | undefined;
}

function release({ steps, storages, arena }: Holdings): void {
  for (const step of steps) step.destroy();
  for (const storage of storages) storage.release();
  try {
    arena?.release();
  } catch {
    // Only a faulted GPU refuses this, and the next call reports the fault.
  }
}

const forgotten = new FinalizationRegistry(release);

/**
 * Takes over all the memory that a capture touched: inputs, results, and temporaries already disposed.
 * Gives the bytes that the capture itself allocated.
 */
function holdMemory(runtime: Runtime, queue: Queue, { storages }: Holdings): number {
  for (const piece of runtime.pool.withdraw(queue)) runtime.adopt(piece, piece.bytes, queue);
  let bytes = 0;
  for (const storage of queue.captured ?? []) {
    if (storage.isFrom(queue)) bytes += storage.bytes;
    storage.leaveCapture(queue);
    storages.push(storage);
  }
  runtime.dropZeros(queue);
  return bytes;
}

/** Segments share one queue, and so reuse one another's freed blocks. */
function split({ backend }: Runtime, queue: Queue, { steps }: Holdings, rehearse: () => Recording): void {
  steps.push(backend.endCapture(queue.stream));
  backend.beginCapture(queue.stream);
  queue.isRehearsing = true;
  try {
    steps.push(rehearse());
  } finally {
    queue.isRehearsing = false;
    backend.endCapture(queue.stream).destroy();
    backend.beginCapture(queue.stream);
  }
}

/** Recorded calls, from `device.capture`. It keeps alive every buffer they touch. */
export class Graph<T = unknown> implements Disposable {
  /** What the captured function returned. Its tensors are written by each replay, and not before the first. */
  readonly result: T;
  /** @internal */
  readonly bytes: number;
  /** @internal */
  readonly segments: number;
  readonly #runtime: Runtime;
  readonly #replayedOn = new WeakSet<Queue>();
  #holdings: Holdings | undefined;

  /** @internal */
  constructor(runtime: Runtime, fn: () => T, arena: ArenaMemory | undefined, isBreakable: boolean) {
    runtime.refuseInCapture("another capture");
    runtime.pool.prepareCapture();
    const queue = runtime.createCaptureQueue();
    const holdings: Holdings = { steps: [], storages: [], arena };
    if (isBreakable) queue.split = (rehearse) => split(runtime, queue, holdings, rehearse);
    runtime.backend.beginCapture(queue.stream);
    arena?.retain();
    runtime.pool.isCapturing = true;
    runtime.allocateInArena = arena?.layOut(queue);
    try {
      try {
        this.result = runtime.on(queue, () => callSynchronously("capture", fn));
        arena?.expectOnlyOwnTensors(queue);
      } finally {
        runtime.pool.isCapturing = false;
        runtime.allocateInArena = undefined;
        this.bytes = holdMemory(runtime, queue, holdings);
        holdings.steps.push(runtime.backend.endCapture(queue.stream));
      }
    } catch (error) {
      release(holdings);
      throw error;
    }
    this.segments = (holdings.steps.length + 1) / 2;
    this.#runtime = runtime;
    this.#holdings = holdings;
    forgotten.register(this, holdings, this);
    for (const listener of queue.graphListeners) listener(this);
  }

  /** Queues the recorded calls on the current stream, and gives `result`. */
  replay(): T {
    expectMethodArguments("replay", arguments, 0);
    return this.replayAfter(() => {});
  }

  /** @internal `prepare` may write the graph's memory, even in an arena. */
  replayAfter(prepare: () => void): T {
    if (!this.#holdings) throw new WarpfuseError("ERR_DISPOSED", "replay: the graph is disposed");
    this.#runtime.refuseInCapture("a replay");
    const queue = this.#runtime.current;
    const { steps, storages, arena } = this.#holdings;
    arena?.claim(queue);
    if (!this.#replayedOn.has(queue)) {
      for (const storage of storages) storage.useOn(queue);
      this.#replayedOn.add(queue);
    }
    prepare();
    if (arena) arena.isReplaying = true;
    try {
      for (const step of steps) step.launch(queue.stream);
    } finally {
      if (arena) arena.isReplaying = false;
    }
    return this.result;
  }

  /** Drops the graph's hold on memory. The tensors in `result` are handles of their own, and stay valid. */
  dispose(): void {
    if (!this.#holdings) return;
    forgotten.unregister(this);
    release(this.#holdings);
    this.#holdings = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
