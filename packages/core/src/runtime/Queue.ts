import type { Backend, Marker, Recording } from "./Backend.ts";
import { Heap } from "./Heap.ts";

/** Memory that a queue's work may touch, counted by handle. */
export interface Held {
  readonly bytes: number;
  isFrom(queue: Queue): boolean;
  useOn(queue: Queue): void;
  leaveCapture(queue: Queue): void;
  release(): void;
}

type Streams = Pick<Backend, "mark" | "isIdle">;

/** A stream as the allocator sees it. */
export class Queue {
  readonly stream: number;
  readonly #backend: Streams;
  /** Freed memory, which later work on this queue may reuse at once. */
  readonly heap = new Heap();
  /** Set while the queue records a graph: all that the recorded calls touch. */
  readonly captured: Set<Held> | undefined;
  /** Takes no more work, so it keeps no memory. */
  isRetired = false;
  /** Set in a breakable capture. It ends a segment, and adds the step that `rehearse` gives before the next. */
  split: ((rehearse: () => Recording) => void) | undefined;
  /** During `rehearse`: calls are recorded and thrown away, uploads are allowed, and readbacks give zeros. */
  isRehearsing = false;
  /** Each is given the graph that this queue is recording, once it is made. */
  readonly graphListeners: ((graph: Disposable) => void)[] = [];

  constructor(backend: Streams, stream: number, captured?: Set<Held>) {
    this.#backend = backend;
    this.stream = stream;
    this.captured = captured;
  }

  get isIdle(): boolean {
    return this.#backend.isIdle(this.stream);
  }

  mark(): Marker {
    return this.#backend.mark(this.stream);
  }

  /** Makes this queue's later work wait for what `other` holds now. */
  follow(other: Queue): void {
    const marker = other.mark();
    marker.holdBack(this.stream);
    marker.destroy();
  }

  /** Blocks the thread until the work queued so far has ended. */
  block(): void {
    const marker = this.mark();
    try {
      marker.blockUntilReached();
    } finally {
      marker.destroy();
    }
  }
}
