import type { HostTensor } from "@warpfuse/core/kit";
import { SimdMatrix } from "#cpu-kit";
import { type Change, HeadState } from "./HeadState.ts";

/** A head's state in WebAssembly, with every product and sum in FP32. */
export class SimdHeadState extends HeadState {
  readonly #matrix: SimdMatrix;

  constructor(pool: HostTensor) {
    const [, , keys, values] = pool.shape;
    const matrix = new SimdMatrix(values, keys);
    super(pool, matrix.values);
    this.#matrix = matrix;
  }

  override times(vector: Float32Array, out: Float64Array, first: number): void {
    this.#matrix.times(vector, out, first);
  }

  override apply({ key, update, decay }: Change): void {
    this.#matrix.decayAndAdd(decay, update, key);
  }
}
