import type { Arena, Device, Graph } from "@warpfuse/core";
import { keyOf, type StepShape } from "./stepShapes.ts";

/** One piece of a step's work, as a graph for each shape that has been met twice. */
export class StepGraphs implements Disposable {
  readonly #device: Device;
  readonly #arena: Arena;
  readonly #work: (shape: StepShape) => void;
  /** A shape that has run once has an entry, and no graph yet. */
  readonly #graphs = new Map<string, Graph<void> | undefined>();

  constructor(device: Device, arena: Arena, work: (shape: StepShape) => void) {
    this.#device = device;
    this.#arena = arena;
    this.#work = work;
  }

  /** Queues the work. A shape's first run is call by call: that loads its kernels, which a capture cannot do. */
  run(shape: StepShape): void {
    if (this.#graphs.has(keyOf(shape))) {
      this.capture(shape).replay();
      return;
    }
    this.#work(shape);
    this.#graphs.set(keyOf(shape), undefined);
  }

  isCaptured(shape: StepShape): boolean {
    return this.#graphs.get(keyOf(shape)) !== undefined;
  }

  /** The shape must have run. */
  capture(shape: StepShape): Graph<void> {
    const known = this.#graphs.get(keyOf(shape));
    const graph = known ?? this.#device.capture(() => this.#work(shape), { arena: this.#arena });
    this.#graphs.set(keyOf(shape), graph);
    return graph;
  }

  [Symbol.dispose](): void {
    for (const graph of this.#graphs.values()) graph?.dispose();
  }
}
