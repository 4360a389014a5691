import { roundUp } from "../cuda/Launch.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Block } from "./Backend.ts";
import { Heap, Piece } from "./Heap.ts";
import { type MemoryPool, PIECE_ALIGNMENT } from "./MemoryPool.ts";
import type { Queue } from "./Queue.ts";
import { Storage } from "./Storage.ts";

/**
 * One range of addresses, which every capture lays out afresh from its start. Memory is mapped as far as any of them
 * has reached, so the order of the captures does not matter. It lasts while a handle, a graph or a tensor holds it.
 */
export class ArenaMemory {
  readonly #pool: MemoryPool;
  readonly #block: Block;
  readonly #queues: ReadonlySet<Queue>;
  /** The capture in which each tensor's memory was laid out. */
  readonly #births = new WeakMap<object, Queue>();
  #holders = 1;
  #lastQueue: Queue | undefined;
  isReplaying = false;

  constructor(pool: MemoryPool, block: Block, queues: ReadonlySet<Queue>) {
    this.#pool = pool;
    this.#block = block;
    this.#queues = queues;
  }

  get bytes(): number {
    return this.#block.bytes;
  }

  retain(): void {
    this.#holders++;
  }

  release(): void {
    if (--this.#holders > 0) return;
    this.#pool.countLive(-this.bytes);
    this.#pool.give(new Piece(this.#block), [...this.#queues]);
  }

  /** The allocator of one capture. */
  layOut(queue: Queue): (bytes: number) => Storage {
    const heap = new Heap();
    heap.add(new Piece(this.#block, this.#block.address, Number.MAX_SAFE_INTEGER));
    return (bytes) => {
      const size = roundUp(Math.max(bytes, 1), PIECE_ALIGNMENT);
      const free = heap.bestFit(size) ?? (heap.pieces.at(-1) as Piece);
      const end = free.address + size - this.#block.address;
      if (end > this.bytes) this.#pool.extend(this.#block, end);
      const piece = heap.cut(free, size);
      this.retain();
      const storage = new Storage(piece, [queue], () => {
        heap.add(piece);
        this.release();
      });
      this.#births.set(storage, queue);
      return storage;
    };
  }

  /** Another graph's result lies where this capture put tensors of its own. */
  expectOnlyOwnTensors(queue: Queue): void {
    if ([...(queue.captured ?? [])].every((storage) => (this.#births.get(storage) ?? queue) === queue)) return;
    const advice = "copy it into a tensor that was made outside the captures";
    throw new WarpfuseError("ERR_CAPTURE", `a graph cannot use the result of another in its arena; ${advice}`);
  }

  /** Puts the work that `queue` gets next after the arena's last replay. */
  claim(queue: Queue): void {
    if (this.isReplaying) throw new WarpfuseError("ERR_CAPTURE", "replay: another graph of this arena is running");
    if (this.#lastQueue && this.#lastQueue !== queue) queue.follow(this.#lastQueue);
    this.#lastQueue = queue;
  }
}
