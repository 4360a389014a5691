import { settings } from "../settings.ts";
import { Layout } from "../tensor/Layout.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Backend, Region } from "./Backend.ts";
import { Faults } from "./Faults.ts";
import type { Piece } from "./Heap.ts";
import { type CacheLimits, MemoryPool } from "./MemoryPool.ts";
import { Queue } from "./Queue.ts";
import { reached } from "./reached.ts";
import { Storage } from "./Storage.ts";

/** Host memory is shared with the rest of the program, so the CPU device keeps little of it. */
const CACHE_LIMITS = { cpu: { most: 2 ** 28, negligible: 0 }, cuda: { most: Infinity, negligible: 2 ** 24 } };
const NO_CACHE: CacheLimits = { most: 0, negligible: 0 };

const FEWEST_ZEROS = 2 ** 14;

/** Storage refers to the queues that used it, so a stream lives until the last of those is gone. */
const unusedQueues = new FinalizationRegistry((destroy: () => void) => destroy());

/** The private side of a device: its memory, its queues, and which of them is current. */
export class Runtime {
  readonly backend: Backend;
  readonly pool: MemoryPool;
  readonly queues = new Set<Queue>();
  readonly faults = new Faults();
  /** Uploads run here, so that they never wait behind kernels. */
  readonly uploads: Queue;
  current: Queue;
  /** Set during a capture into an arena. */
  allocateInArena: ((bytes: number) => Storage) | undefined;
  #captureStream: number | undefined;
  readonly #zeros = new Map<Queue, Storage>();

  constructor(backend: Backend) {
    this.backend = backend;
    this.pool = new MemoryPool(backend, settings.pool ? CACHE_LIMITS[backend.kind] : NO_CACHE, this.queues);
    this.uploads = this.createQueue();
    this.current = this.createQueue();
  }

  createQueue(): Queue {
    const queue = new Queue(this.backend, this.backend.createStream());
    this.queues.add(queue);
    unusedQueues.register(queue, this.backend.destroyStream.bind(this.backend, queue.stream));
    return queue;
  }

  createCaptureQueue(): Queue {
    this.#captureStream ??= this.backend.createStream();
    return new Queue(this.backend, this.#captureStream, new Set());
  }

  /** Forgets a queue once its work has ended. A fault in that work is reported by the next call, not here. */
  async retire(queue: Queue): Promise<void> {
    if (queue.isRetired) return;
    try {
      this.dropZeros(queue);
      this.pool.retire(queue);
      await this.finished([queue]);
    } catch {}
    this.queues.delete(queue);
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
    if (queue.captured && this.allocateInArena) return this.allocateInArena(bytes);
    return this.adopt(this.pool.take(Math.max(bytes, 1), queue), bytes, queue);
  }

  adopt(piece: Piece, liveBytes: number, queue: Queue): Storage {
    this.pool.countLive(liveBytes);
    return new Storage(piece, [queue], (users) => {
      this.pool.countLive(-liveBytes);
      this.pool.give(piece, users);
    });
  }

  /**
   * At least `bytes` of zeros for kernels that leave them at zero. Each stream and each graph has its own, since their
   * calls never overlap. They are cleared once, outside any graph.
   */
  zeros(bytes: number): Storage {
    let zeros = this.#zeros.get(this.current);
    if (!zeros || zeros.bytes < bytes) {
      this.dropZeros(this.current);
      zeros = this.adopt(this.pool.take(Math.max(2 * bytes, FEWEST_ZEROS), this.uploads), 0, this.uploads);
      zeros.retain();
      this.#zeros.set(this.current, zeros);
      const { block, address } = zeros;
      const region = { block, address, layout: new Layout("uint8", [zeros.bytes]) };
      this.backend.fill(this.uploads.stream, region, new Uint8Array(1));
    }
    zeros.useOn(this.current);
    return zeros;
  }

  dropZeros(queue: Queue): void {
    this.#zeros.get(queue)?.release();
    this.#zeros.delete(queue);
  }

  /** Settles when the work now queued has ended. It never waits on the whole device: a worker may be capturing. */
  async finished(queues: Iterable<Queue> = this.queues): Promise<void> {
    const markers = [...queues].map((queue) => queue.mark());
    for (const marker of markers) {
      await reached(marker);
      marker.destroy();
    }
  }

  /** As `finished`, for a wait that the user asked for: it rejects if the work found a fault. */
  async wait(queues?: Iterable<Queue>): Promise<void> {
    await this.finished(queues);
    this.faults.throwIfFound();
  }

  /** Blocks the thread until the current queue's work has ended, and throws if that found a fault. */
  block(): void {
    this.current.block();
    this.faults.throwIfFound();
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
