import { callSynchronously } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Recording } from "./Backend.ts";
import { Queue } from "./Queue.ts";
import type { Runtime } from "./Runtime.ts";
import type { Storage } from "./Storage.ts";

interface Holdings {
  recording?: Recording;
  readonly storages: Storage[];
}

function release({ recording, storages }: Holdings): void {
  recording?.destroy();
  for (const storage of storages) storage.release();
}

const forgotten = new FinalizationRegistry(release);

/** Takes over all the memory that a capture touched: inputs, results, and temporaries already disposed. */
function holdMemory(runtime: Runtime, queue: Queue, touched: Set<Storage>): Storage[] {
  for (const block of runtime.pool.withdraw(queue)) runtime.adopt(block, block.bytes, [queue]);
  for (const storage of touched) storage.leaveCapture(queue);
  return [...touched];
}

/** Recorded calls, from `device.capture`. It keeps alive every buffer they touch. */
export class Graph<T = unknown> implements Disposable {
  /** What the captured function returned. Its tensors are written by each replay, and not before the first. */
  readonly result: T;
  readonly #runtime: Runtime;
  readonly #replayedOn = new WeakSet<Queue>();
  #holdings: Holdings | undefined;

  /** @internal */
  constructor(runtime: Runtime, stream: number, fn: () => T) {
    runtime.refuseInCapture("another capture");
    const touched = new Set<Storage>();
    const queue = new Queue(stream, touched);
    const holdings: Holdings = { storages: [] };
    runtime.backend.beginCapture(stream);
    runtime.pool.isCapturing = true;
    try {
      try {
        this.result = runtime.on(queue, () => callSynchronously("capture", fn));
      } finally {
        runtime.pool.isCapturing = false;
        for (const storage of holdMemory(runtime, queue, touched)) holdings.storages.push(storage);
        holdings.recording = runtime.backend.endCapture(stream);
      }
    } catch (error) {
      release(holdings);
      throw error;
    }
    this.#runtime = runtime;
    this.#holdings = holdings;
    forgotten.register(this, holdings, this);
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
    this.#holdings.recording?.launch(queue.stream);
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
