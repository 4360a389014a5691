import { type Arena, type Device, type Graphed, graphed } from "@warpfuse/core";
import type { Latents, StepInputs, Transformer } from "../models/networks.ts";

/** They share one arena, so each costs little beside the largest. */
const MOST_GRAPHS = 32;

interface StepGraph {
  readonly transformer: Transformer;
  readonly sizes: string;
  readonly step: Graphed<StepInputs, Latents>;
}

/** A graph for each transformer and each number of tokens. The one that has gone unused the longest makes way. */
export class StepGraphs implements Disposable {
  readonly #arena: Arena;
  /** In the order of their last use. */
  readonly #graphs = new Set<StepGraph>();

  constructor(device: Device) {
    this.#arena = device.arena();
  }

  [Symbol.dispose](): void {
    for (const it of this.#graphs) this.#drop(it);
    this.#arena[Symbol.dispose]();
  }

  #drop(graph: StepGraph): void {
    this.#graphs.delete(graph);
    graph.step.dispose();
  }

  /** For a transformer whose weights are about to be freed. */
  forget(transformer: Transformer): void {
    for (const it of this.#graphs) if (it.transformer === transformer) this.#drop(it);
  }

  async velocity(transformer: Transformer, inputs: StepInputs, noisy: number): Promise<Latents> {
    const sizes = [inputs.text.shape, inputs.image.shape, noisy].join();
    const graph = [...this.#graphs].find((it) => it.transformer === transformer && it.sizes === sizes) ?? {
      transformer,
      sizes,
      step: graphed((given: StepInputs) => transformer.velocity(given, noisy), { arena: this.#arena }),
    };
    this.#graphs.delete(graph);
    this.#graphs.add(graph);
    const [oldest] = this.#graphs;
    if (this.#graphs.size > MOST_GRAPHS) this.#drop(oldest);
    await graph.step.warmUp(inputs);
    return graph.step(inputs);
  }
}
