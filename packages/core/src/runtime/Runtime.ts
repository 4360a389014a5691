import { settings } from "../settings.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Backend, Block, Region } from "./Backend.ts";
import { MemoryPool } from "./MemoryPool.ts";
import { Queue } from "./Queue.ts";
import { reached } from "./reached.ts";
import { Storage } from "./Storage.ts";

/** Host memory is shared with the rest of the program, so the CPU device keeps little of it. */
const MOST_CACHED_BYTES = { cpu: 2 ** 28, cuda: Infinity };

/** Storage refers to the queues that used it, so a stream lives until the last of those is gone. */
const unusedQueues = new FinalizationRegistry((destroy: () => void) => destroy());

/** The private side of a device: its memory, its queues, and which of them is current. */
export class Runtime {
  readonly backend: Backend;
  readonly pool: MemoryPool;
  readonly #queues = new Set<Queue>();
  /** Uploads run here, so that they never wait behind kernels. */
  readonly uploads: Queue;
  current: Queue;

  constructor(backend: Backend) {
    this.backend = backend;
    this.pool = new MemoryPool(backend, settings.pool ? MOST_CACHED_BYTES[backend.kind] : 0);
    this.uploads = this.createQueue();
    this.current = this.createQueue();
  }

  createQueue(): Queue {
    const queue = new Queue(this.backend.createStream());
    this.#queues.add(queue);
    unusedQueues.register(queue, this.backend.destroyStream.bind(this.backend, queue.stream));
    return queue;
  }

  /** Forgets a queue once its work has ended. A fault in that work is reported by the next call, not here. */
  async retire(queue: Queue): Promise<void> {
    if (queue.isRetired) return;
    try {
      this.pool.retire(queue);
      await this.finished([queue]);
    } catch {}
    this.#queues.delete(queue);
  }

  on<T>(queue: Queue, fn: () => T): T {
    const outer = this.current;
    this.current = queue;
    try {
      return fn();
    } finally {
      this.current = outer;
    }
  }

  allocate(bytes: number, queue = this.current): Storage {
    return this.adopt(this.pool.take(Math.max(bytes, 1), queue), bytes, [queue]);
  }

  adopt(block: Block, liveBytes: number, users: Queue[]): Storage {
    return new Storage({ runtime: this, block, liveBytes, users, release: undefined });
  }

  /** Makes the later work of `second` wait for what `first` holds now. */
  order(first: Queue, second: Queue): void {
    const marker = this.backend.mark(first.stream);
    marker.holdBack(second.stream);
    marker.destroy();
  }

  /** Settles when the work now queued has ended. It never waits on the whole device: a worker may be capturing. */
  async finished(queues: Iterable<Queue> = this.#queues): Promise<void> {
    const markers = [...queues].map((queue) => this.backend.mark(queue.stream));
    for (const marker of markers) {
      await reached(marker);
      marker.destroy();
    }
  }

  /** Blocks the thread until the current queue's work has ended. */
  block(): void {
    const marker = this.backend.mark(this.current.stream);
    marker.blockUntilReached();
    marker.destroy();
  }

  refuseInCapture(what: string): void {
    if (this.current.captured) throw new WarpfuseError("ERR_CAPTURE", `${what} cannot be part of a captured graph`);
  }

  copy(target: Region, source: Region): void {
    if (target.layout.count > 0) this.backend.copy(this.current.stream, target, source);
  }

  fill(target: Region, element: Uint8Array): void {
    if (target.layout.count > 0) this.backend.fill(this.current.stream, target, element);
  }
}
