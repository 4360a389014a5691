import { roundUp } from "../cuda/Launch.ts";
import { showBytes } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { type Backend, type Block, type Marker, PAGE_BYTES } from "./Backend.ts";
import { Heap, Piece } from "./Heap.ts";
import type { Queue } from "./Queue.ts";

export interface MemoryStats {
  /** Held by tensors and graphs. */
  readonly liveBytes: number;
  /** Taken from the device: the live bytes, and those kept for reuse. */
  readonly reservedBytes: number;
  /** The most that `liveBytes` has been. */
  readonly peakBytes: number;
  /** What no program has taken from the device. */
  readonly freeBytes: number;
}

export interface CacheLimits {
  /** With 0, every tensor is an allocation of its exact size, as memory checkers need. */
  readonly most: number;
  /** Less than this is not worth a wait for the device. */
  readonly negligible: number;
}

type Memory = Pick<Backend, "allocate" | "extend" | "free" | "freeBytes" | "info">;

export const PIECE_ALIGNMENT = 512;
/** The pool grows freely up to this multiple of the peak. Past it, it first gives back what it cannot use. */
const GROWTH = 1.125;
/** A small tensor that lives long would pin a block this many times its size, so it gets a block of its own... */
const FAR_LARGER = 8;
/** ...until the pool has reached this multiple of the peak. */
const MOST_GROWTH = 1.45;

/** At most a sixteenth more, so that a slightly larger request fits later. */
function blockSize(bytes: number): number {
  return roundUp(bytes, Math.min(Math.max(2 ** Math.floor(Math.log2(bytes / 16)), PIECE_ALIGNMENT), PAGE_BYTES));
}

/**
 * A caching allocator that splits and merges. What one stream used goes straight back to that stream, whose order
 * makes reuse safe. What several used waits until each has passed it, and then serves any stream.
 */
export class MemoryPool {
  readonly #backend: Memory;
  readonly #limits: CacheLimits;
  readonly #queues: ReadonlySet<Queue>;
  /** Pieces that no queued work can touch. */
  readonly #idle = new Heap();
  readonly #waiting = new Set<{ pieces: readonly Piece[]; markers: Marker[] }>();
  #liveBytes = 0;
  #peakBytes = 0;
  #reservedBytes = 0;
  #cachedBytes = 0;
  #isRelieving = false;
  /** Freeing device memory waits for the whole device, which a capture forbids. */
  isCapturing = false;

  constructor(backend: Memory, limits: CacheLimits, queues: ReadonlySet<Queue>) {
    this.#backend = backend;
    this.#limits = limits;
    this.#queues = queues;
  }

  stats(): MemoryStats {
    const freeBytes = this.#backend.freeBytes();
    return { liveBytes: this.#liveBytes, reservedBytes: this.#reservedBytes, peakBytes: this.#peakBytes, freeBytes };
  }

  countLive(bytes: number): void {
    this.#liveBytes += bytes;
    if (this.#liveBytes > this.#peakBytes) this.#peakBytes = this.#liveBytes;
  }

  /** At least `bytes` that work on `queue` may use at once. */
  take(bytes: number, queue: Queue): Piece {
    const size = this.#limits.most === 0 ? bytes : roundUp(bytes, PIECE_ALIGNMENT);
    const piece = queue.heap.bestFitWithin(size, FAR_LARGER * size) ?? this.#find(size, queue);
    if (!piece) throw this.#outOfMemory(bytes);
    this.#cachedBytes -= size;
    return (piece.heap as Heap).cut(piece, size);
  }

  /** Takes back a piece that work on `users` may still touch. */
  give(piece: Piece, users: readonly Queue[]): void {
    this.#cachedBytes += piece.bytes;
    const [user] = users;
    // A graph keeps all that its capture frees, so that must not grow by merging.
    if (users.length === 1 && !user.isRetired) user.heap.add(piece, user.captured ? user.heap : this.#idle);
    else this.#awaitUsers([piece], users);
    if (this.#cachedBytes > this.#limits.most && !this.isCapturing) this.trim();
  }

  /** Grows a block from `Backend.reserve` to at least `bytes`, all of which count as live. */
  extend(block: Block, bytes: number): void {
    const before = block.bytes;
    if (!this.#backend.extend(block, bytes)) throw this.#outOfMemory(bytes - before);
    this.#reservedBytes += block.bytes - before;
    this.countLive(block.bytes - before);
  }

  /** Hands a queue's free memory to the other streams, once its work has ended. */
  retire(queue: Queue): void {
    queue.isRetired = true;
    this.#awaitUsers(queue.heap.takeAll(), [queue]);
  }

  /** Removes a capture's free memory from the pool: its graph uses it on every replay. */
  withdraw(queue: Queue): Piece[] {
    this.#cachedBytes -= queue.heap.bytes;
    return queue.heap.takeAll();
  }

  /** A capture cannot give memory back, so on a nearly full device that is done before it. */
  prepareCapture(): void {
    if (this.#cachedBytes > this.#backend.freeBytes() / 16) this.trim();
  }

  /** Returns every block that holds no tensor to the device. */
  trim(): void {
    this.#gather(this.#queues);
    this.#release(0);
  }

  /** Trims where that is allowed. It needs events, which may themselves find the device full. */
  relieve(): void {
    if (this.isCapturing || this.#isRelieving) return;
    this.#isRelieving = true;
    try {
      this.trim();
    } finally {
      this.#isRelieving = false;
    }
  }

  /** The slow ways to a free piece, the cheapest first. */
  #find(size: number, queue: Queue): Piece | undefined {
    this.#collect();
    const near = this.#idle.bestFitWithin(size, FAR_LARGER * size);
    if (near) return near;
    const far = this.#bestFit(size, queue);
    const room = (far ? MOST_GROWTH : GROWTH) * Math.max(this.#peakBytes, this.#liveBytes + size) - size;
    if (this.#reservedBytes > room) {
      const found = far ?? this.#makeRoom(size, queue, room);
      if (found) return found;
    }
    const piece = this.#grow(size, queue) ?? this.#bestFit(size, queue);
    if (piece) return piece;

    this.#gather(this.#queues);
    if (this.#bestFit(size, queue) || this.isCapturing) return this.#bestFit(size, queue);
    this.#release(0);
    return this.#grow(size, queue);
  }

  /** Streams that are at work keep their memory: to share it, they would have to take turns. */
  #makeRoom(size: number, queue: Queue, room: number): Piece | undefined {
    if (this.#cachedBytes <= this.#limits.negligible) return undefined;
    const holders = [...this.#queues].filter((it) => it.heap.bytes > 0);
    const busy = holders.filter((it) => it !== queue && !queue.captured && !it.isIdle);
    const keptBytes = busy.reduce((sum, it) => sum + it.heap.bytes, 0);
    if (this.#cachedBytes - keptBytes <= this.#limits.negligible) return undefined;
    if (this.#reservedBytes - keptBytes <= room) return undefined;
    this.#gather(holders.filter((it) => !busy.includes(it)));
    const piece = this.#bestFit(size, queue);
    if (!piece && !this.isCapturing) this.#release(room + keptBytes);
    return piece;
  }

  #bestFit(size: number, queue: Queue): Piece | undefined {
    const own = queue.heap.bestFit(size);
    const idle = this.#idle.bestFit(size);
    return own && idle && idle.bytes < own.bytes ? idle : (own ?? idle);
  }

  #grow(size: number, queue: Queue): Piece | undefined {
    const block = this.#backend.allocate(this.#limits.most === 0 ? size : blockSize(size));
    if (!block) return undefined;
    this.#reservedBytes += block.bytes;
    this.#cachedBytes += block.bytes;
    const piece = new Piece(block);
    (queue.captured ? this.#idle : queue.heap).add(piece);
    return piece;
  }

  /** Waits for `queues` and for every waiting piece, and merges all their free memory. */
  #gather(queues: Iterable<Queue>): void {
    for (const queue of queues) if (queue.heap.bytes > 0) this.#awaitUsers(queue.heap.takeAll(), [queue]);
    for (const { markers } of this.#waiting) for (const marker of markers) marker.blockUntilReached();
    this.#collect();
  }

  /** Frees idle blocks, the smallest first, until at most `bytes` are reserved. */
  #release(bytes: number): void {
    const unused = this.#idle.pieces.filter((piece) => piece.isWhole);
    // The driver's own wait for the device has no time limit. Ours has.
    if (unused.length > 0) for (const queue of this.#queues) queue.block();
    for (const piece of unused) {
      if (this.#reservedBytes <= bytes) return;
      this.#idle.remove(piece);
      this.#backend.free(piece.block);
      this.#reservedBytes -= piece.bytes;
      this.#cachedBytes -= piece.bytes;
    }
  }

  #awaitUsers(pieces: readonly Piece[], users: readonly Queue[]): void {
    this.#collect();
    this.#waiting.add({ pieces, markers: users.map((queue) => queue.mark()) });
  }

  /** Stops at the oldest unfinished entry, which keeps the cost of a call constant. */
  #collect(): void {
    for (const entry of this.#waiting) {
      if (!entry.markers.every((marker) => marker.isReached())) return;
      this.#waiting.delete(entry);
      for (const marker of entry.markers) marker.destroy();
      for (const piece of entry.pieces) this.#idle.add(piece);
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
