import { showBytes } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Backend, Block, Marker } from "./Backend.ts";
import { Queue } from "./Queue.ts";

export interface MemoryStats {
  /** Held by tensors and graphs. */
  readonly liveBytes: number;
  /** Taken from the device: the live bytes, and those kept for reuse. */
  readonly reservedBytes: number;
  /** The most that `liveBytes` has been. */
  readonly peakBytes: number;
}

const SMALLEST_BLOCK = 512;

/** Sixteen sizes for each doubling: similar requests share blocks, and at most a sixteenth is wasted. */
function sizeClass(bytes: number): number {
  const step = Math.max(SMALLEST_BLOCK, (1 << (31 - Math.clz32((bytes / 4096) | 1))) * 256);
  return Math.ceil(bytes / step) * step;
}

/**
 * A caching allocator. A block that one stream used goes straight back to that stream, whose order makes reuse safe.
 * A block that several used waits until each has passed it, and then serves any stream.
 */
export class MemoryPool {
  readonly #backend: Pick<Backend, "allocate" | "free" | "mark" | "info">;
  readonly #mostCachedBytes: number;
  readonly #idle = new Queue(0);
  readonly #holders = new Set([this.#idle]);
  readonly #waiting = new Set<{ blocks: readonly Block[]; markers: Marker[] }>();
  #liveBytes = 0;
  #peakBytes = 0;
  #reservedBytes = 0;
  #cachedBytes = 0;
  /** Freeing device memory waits for the device, which a capture forbids. */
  isCapturing = false;

  /** With `mostCachedBytes` 0, every tensor is an allocation of its exact size, as memory checkers need. */
  constructor(backend: Pick<Backend, "allocate" | "free" | "mark" | "info">, mostCachedBytes: number) {
    this.#backend = backend;
    this.#mostCachedBytes = mostCachedBytes;
  }

  stats(): MemoryStats {
    return { liveBytes: this.#liveBytes, reservedBytes: this.#reservedBytes, peakBytes: this.#peakBytes };
  }

  countLive(bytes: number): void {
    this.#liveBytes += bytes;
    if (this.#liveBytes > this.#peakBytes) this.#peakBytes = this.#liveBytes;
  }

  /** A block of at least `bytes` that work on `queue` may use at once. */
  take(bytes: number, queue: Queue): Block {
    const size = this.#mostCachedBytes === 0 ? bytes : sizeClass(bytes);
    const cached = queue.freeBlocks.get(size)?.pop() ?? this.#takeIdle(size);
    if (cached) {
      this.#cachedBytes -= size;
      return cached;
    }
    let block = this.#backend.allocate(size);
    if (!block && !this.isCapturing) {
      this.trim();
      block = this.#backend.allocate(size);
    }
    if (!block) throw this.#outOfMemory(bytes);
    this.#reservedBytes += size;
    return block;
  }

  /** Takes back a block that work on `users` may still touch. */
  give(block: Block, users: readonly Queue[]): void {
    this.#cachedBytes += block.bytes;
    if (users.length === 1 && !users[0].isRetired) this.#shelve(block, users[0]);
    else this.#awaitUsers([block], users);
    if (this.#cachedBytes > this.#mostCachedBytes && !this.isCapturing) this.trim();
  }

  /** Hands a queue's free blocks to the other streams, once its work has ended. */
  retire(queue: Queue): void {
    this.#holders.delete(queue);
    queue.isRetired = true;
    this.#awaitUsers(queue.takeFreeBlocks(), [queue]);
  }

  /** Removes a capture's free blocks from the pool: its graph uses them on every replay. */
  withdraw(queue: Queue): Block[] {
    this.#holders.delete(queue);
    const blocks = queue.takeFreeBlocks();
    for (const block of blocks) this.#cachedBytes -= block.bytes;
    return blocks;
  }

  /** Returns every cached block to the device. */
  trim(): void {
    for (const { markers } of this.#waiting) for (const marker of markers) marker.blockUntilReached();
    this.#collect();
    for (const block of [...this.#holders].flatMap((queue) => queue.takeFreeBlocks())) {
      this.#backend.free(block);
      this.#reservedBytes -= block.bytes;
      this.#cachedBytes -= block.bytes;
    }
  }

  #shelve(block: Block, queue: Queue): void {
    const shelf = queue.freeBlocks.get(block.bytes);
    if (shelf) {
      shelf.push(block);
    } else {
      queue.freeBlocks.set(block.bytes, [block]);
      this.#holders.add(queue);
    }
  }

  #awaitUsers(blocks: readonly Block[], users: readonly Queue[]): void {
    this.#collect();
    this.#waiting.add({ blocks, markers: users.map((queue) => this.#backend.mark(queue.stream)) });
  }

  #takeIdle(size: number): Block | undefined {
    this.#collect();
    return this.#idle.freeBlocks.get(size)?.pop();
  }

  /** Stops at the oldest unfinished entry, which keeps the cost of a call constant. */
  #collect(): void {
    for (const entry of this.#waiting) {
      if (!entry.markers.every((marker) => marker.isReached())) return;
      this.#waiting.delete(entry);
      for (const marker of entry.markers) marker.destroy();
      for (const block of entry.blocks) this.#shelve(block, this.#idle);
    }
  }

  #outOfMemory(bytes: number): WarpfuseError {
    const { name, totalMemory } = this.#backend.info;
    return new WarpfuseError(
      "ERR_OUT_OF_MEMORY",
      `out of memory on ${name}: asked for ${showBytes(bytes)} (${bytes} bytes), with ${showBytes(this.#liveBytes)} ` +
        `live and ${showBytes(this.#reservedBytes)} reserved of ${showBytes(totalMemory)}. Dispose tensors or use ` +
        "scope(): the garbage collector frees forgotten ones only once the event loop turns",
    );
  }
}
