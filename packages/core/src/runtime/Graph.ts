import { callSynchronously } from "../expectations.ts";
import { limitArguments } from "../surplusArguments.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Recording } from "./Backend.ts";
import type { Device } from "./Device.ts";
import { Queue } from "./Queue.ts";
import type { Runtime } from "./Runtime.ts";
import type { Storage } from "./Storage.ts";

interface Holdings {
  /** Segments, with an eager step between each two. */
  readonly steps: Recording[];
  readonly storages: Storage[];
}

function release({ steps, storages }: Holdings): void {
  for (const step of steps) step.destroy();
  for (const storage of storages) storage.release();
}

const forgotten = new FinalizationRegistry(release);

/**
 * Takes over all the memory that a capture touched: inputs, results, and temporaries already disposed.
 * Gives the bytes that the capture itself allocated.
 */
function holdMemory(runtime: Runtime, queue: Queue, { storages }: Holdings): number {
  for (const block of runtime.pool.withdraw(queue)) runtime.adopt(block, block.bytes, [queue]);
  let bytes = 0;
  for (const storage of queue.captured ?? []) {
    if (storage.isFrom(queue)) bytes += storage.block.bytes;
    storage.leaveCapture(queue);
    storages.push(storage);
  }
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
  constructor(runtime: Runtime, stream: number, fn: () => T, isBreakable = false) {
    runtime.refuseInCapture("another capture");
    const queue = new Queue(stream, new Set());
    const holdings: Holdings = { steps: [], storages: [] };
    if (isBreakable) queue.split = (rehearse) => split(runtime, queue, holdings, rehearse);
    runtime.backend.beginCapture(stream);
    runtime.pool.isCapturing = true;
    try {
      try {
        this.result = runtime.on(queue, () => callSynchronously("capture", fn));
      } finally {
        runtime.pool.isCapturing = false;
        this.bytes = holdMemory(runtime, queue, holdings);
        holdings.steps.push(runtime.backend.endCapture(stream));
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
    if (!this.#holdings) throw new WarpfuseError("ERR_DISPOSED", "replay: the graph is disposed");
    this.#runtime.refuseInCapture("a replay");
    const queue = this.#runtime.current;
    if (!this.#replayedOn.has(queue)) {
      for (const storage of this.#holdings.storages) storage.useOn(queue);
      this.#replayedOn.add(queue);
    }
    for (const step of this.#holdings.steps) step.launch(queue.stream);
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

export function isCapturing({ runtime }: Device): boolean {
  return runtime.current.captured !== undefined;
}

/** If a graph is being captured on the device, gives it to `listener` once it is made. */
export function whenCaptured({ runtime }: Device, listener: (graph: Disposable) => void): void {
  if (runtime.current.captured) runtime.current.graphListeners.push(listener);
}

limitArguments(Graph, { replay: 0 });
