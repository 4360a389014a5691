import { defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { expectDims } from "@warpfuse/core/kit";
import { expectBelow, expectDistinct, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { expectFew, threadForEach } from "./threadForEach.ts";

export interface CopyRowsInputs {
  /** `[N, C]` */
  readonly source: Tensor<"int32">;
  /** `[M, C]`, updated in place. */
  readonly target: Tensor<"int32">;
  /** `[B]`. A negative row reads as zeros. Default: all its rows. */
  readonly from?: Tensor<"int32"> | undefined;
  /** `[B]`. A negative row is skipped. Default: all its rows. */
  readonly to?: Tensor<"int32"> | undefined;
}

export interface CopyRows extends OpMembers<CopyRowsInputs> {
  (inputs: CopyRowsInputs): void;
}

/** `target[to[i]] = source[from[i]]`, for tables of indices. */
export const copyRows: CopyRows = defineOp({
  name: "copyRows",
  inputs: {
    source: INDEX,
    target: { ...INDEX, mutable: true },
    from: { ...INDEX, optional: true },
    to: { ...INDEX, optional: true },
  },
  options: {},
  knobs: {},
  kernels,

  check({ source, target, from, to }) {
    expectDims("source", source, ["N", "C"]);
    expectDims("from", from, ["B"]);
    const [rows] = (from ?? source).shape;
    const [, columns] = source.shape;
    expectDims("to", to, [rows]);
    expectDims("target", target, [to ? "M" : rows, columns]);
    expectFew("the copy", rows * columns);
    return {};
  },

  checkIndices({ source, target, from, to }, read) {
    if (from) expectBelow("from", read("from"), source.shape[0]);
    if (to) expectBelow("to", read("to"), target.shape[0]);
    if (to) expectDistinct("to", read("to"));
  },

  findFault({ source, target, from, to }) {
    expectBelow("from", from?.read() ?? [], source.shape[0]);
    expectBelow("to", to?.read() ?? [], target.shape[0]);
  },

  plan({ inputs: { source, target, from = null, to = null } }, planner) {
    const [rows] = (from ?? source).shape;
    const [sourceRows, columns] = source.shape;
    const [targetRows] = target.shape;
    return threadForEach(rows * columns, "copyRows", {
      source,
      target,
      from,
      to,
      rows,
      columns,
      sourceRows,
      targetRows,
      pastEnd: planner.faultFlag("from and to must be below the numbers of rows of source and target"),
    });
  },

  reference({ inputs: { source, target, from, to } }) {
    const reads = from?.read();
    const writes = to?.read();
    const zeros = new Float64Array(source.shape[1]);
    for (let i = 0; i < (from ?? source).shape[0]; i++) {
      const read = reads?.[i] ?? i;
      const write = writes?.[i] ?? i;
      if (write < 0 || write >= target.shape[0]) continue;
      target.select(0, write).write(read >= 0 && read < source.shape[0] ? source.select(0, read).read() : zeros);
    }
  },
});
