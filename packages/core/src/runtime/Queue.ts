import type { Block, Recording } from "./Backend.ts";
import type { Storage } from "./Storage.ts";

/** A stream as the allocator sees it. */
export class Queue {
  readonly stream: number;
  /** Freed blocks by size, which later work on this queue may reuse at once. */
  readonly freeBlocks = new Map<number, Block[]>();
  /** Set while the queue records a graph: all that the recorded calls touch. */
  readonly captured: Set<Storage> | undefined;
  /** Takes no more work, so it keeps no blocks. */
  isRetired = false;
  /** Set in a breakable capture. It ends a segment, and adds the step that `rehearse` gives before the next. */
  split: ((rehearse: () => Recording) => void) | undefined;
  /** During `rehearse`: calls are recorded and thrown away, uploads are allowed, and readbacks give zeros. */
  isRehearsing = false;
  /** Each is given the graph that this queue is recording, once it is made. */
  readonly graphListeners: ((graph: Disposable) => void)[] = [];

  constructor(stream: number, captured?: Set<Storage>) {
    this.stream = stream;
    this.captured = captured;
  }

  takeFreeBlocks(): Block[] {
    const blocks = [...this.freeBlocks.values()].flat();
    this.freeBlocks.clear();
    return blocks;
  }
}
