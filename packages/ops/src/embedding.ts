import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, expectInteger, itemBytes } from "@warpfuse/core/kit";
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

export interface EmbeddingOptions<D extends FloatDType = FloatDType> extends CommonOptions<Tensor<D>> {
  /** The id of the table's first row, where it is one share of a larger table. */
  readonly first?: number | undefined;
}

export interface Embedding extends OpMembers<EmbeddingInputs, EmbeddingOptions> {
  <D extends FloatDType>(inputs: EmbeddingInputs<D>, options?: EmbeddingOptions<D>): Tensor<D>;
}

const BYTES_PER_BLOCK = 4096;

/** The table's row for each id, `[T, H]`. A negative id gives zeros, as does one of another shard. */
export const embedding: Embedding = defineOp({
  name: "embedding",
  inputs: { table: FLOAT, ids: INDEX },
  options: {
    first: (value: unknown, name: string) => (value === undefined ? value : expectInteger(name, value, 0, 2 ** 30)),
  },
  knobs: {},
  kernels,

  check({ table, ids }) {
    expectDims("table", table, ["V", "H"]);
    expectEights("table", table);
    expectDims("ids", ids, ["T"]);
    return { out: { dtype: table.dtype, shape: [ids.shape[0], table.shape[1]] } };
  },

  checkIndices({ table }, read, { first }) {
    if (first === undefined) expectBelow("ids", read("ids"), table.shape[0]);
  },

  findFault({ table, ids }, { first }) {
    if (first === undefined) expectBelow("ids", ids.read(), table.shape[0]);
  },

  plan({ inputs: { table, ids }, results: { out }, options: { first } }, planner) {
    const [vocabulary, size] = table.shape;
    const rowBytes = size * itemBytes(table.dtype);
    const params = {
      table: planner.matrix(table),
      out: planner.matrix(out),
      ids,
      first: first ?? 0,
      vocabulary,
      rowBytes,
      isShard: first !== undefined,
      pastEnd: planner.faultFlag("ids must be below the number of the table's rows"),
    };
    return soleProgram("rows", {
      kernel: "embedding",
      grid: [ids.shape[0], ceilDiv(rowBytes, BYTES_PER_BLOCK)],
      params,
    });
  },

  reference({ inputs: { table, ids }, results: { out }, options: { first = 0 } }) {
    const zeros = new Uint8Array(table.shape[1] * itemBytes(table.dtype));
    for (const [token, id] of ids
      .read()
      .map((it) => it - first)
      .entries()) {
      out.select(0, token).writeBytes(id >= 0 && id < table.shape[0] ? table.select(0, id).readBytes() : zeros);
    }
  },
});
