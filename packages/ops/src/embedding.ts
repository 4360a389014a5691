import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, itemBytes } from "@warpfuse/core/kit";
import { expectEights, FLOAT } from "./floats.ts";
import { expectBelow, INDEX } from "./indices.ts";
import { kernels } from "./kernels.ts";
import { soleProgram } from "./soleProgram.ts";

export interface EmbeddingInputs<D extends FloatDType = FloatDType> {
  /** `[V, H]` */
  readonly table: Tensor<D>;
  /** `[T]` */
  readonly ids: Tensor<"int32">;
}

export interface Embedding extends OpMembers<EmbeddingInputs, CommonOptions<Tensor<FloatDType>>> {
  <D extends FloatDType>(inputs: EmbeddingInputs<D>, options?: CommonOptions<Tensor<D>>): Tensor<D>;
}

const BYTES_PER_BLOCK = 4096;

/** The table's row for each id, `[T, H]`. An id outside the table gives zeros. */
export const embedding: Embedding = defineOp({
  name: "embedding",
  inputs: { table: FLOAT, ids: INDEX },
  options: {},
  knobs: {},
  kernels,

  check({ table, ids }) {
    expectDims("table", table, ["V", "H"]);
    expectEights("table", table);
    expectDims("ids", ids, ["T"]);
    return { out: { dtype: table.dtype, shape: [ids.shape[0], table.shape[1]] } };
  },

  checkIndices: ({ table }, read) => expectBelow("ids", read("ids"), table.shape[0]),

  plan({ inputs: { table, ids }, results: { out } }, planner) {
    const [vocabulary, size] = table.shape;
    const rowBytes = size * itemBytes(table.dtype);
    const params = { table: planner.matrix(table), out: planner.matrix(out), ids, vocabulary, rowBytes };
    return soleProgram("rows", {
      kernel: "embedding",
      grid: [ids.shape[0], ceilDiv(rowBytes, BYTES_PER_BLOCK)],
      params,
    });
  },

  reference({ inputs: { table, ids }, results: { out } }) {
    const zeros = new Uint8Array(table.shape[1] * itemBytes(table.dtype));
    for (const [token, id] of ids.read().entries()) {
      out.select(0, token).writeBytes(id >= 0 && id < table.shape[0] ? table.select(0, id).readBytes() : zeros);
    }
  },
});
