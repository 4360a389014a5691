import {
  type CommonOptions,
  defineOp,
  type FloatDType,
  type OpMembers,
  type Results,
  type Tensor,
} from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  expectDims,
  FLOATS,
  itemBytes,
  type Launch,
  type Operand,
  shapeError,
  showShape,
} from "@warpfuse/core/kit";
import type { Attention } from "./contract.ts";
import { kernels } from "./kernels.ts";

export interface MergeInputs<D extends FloatDType = FloatDType> extends Attention<D> {
  readonly otherOut: Tensor<FloatDType>;
  readonly otherLse: Tensor<"float32">;
}

export interface MergeAttention extends OpMembers<MergeInputs, CommonOptions<Partial<Attention<FloatDType>>>> {
  <D extends FloatDType>(inputs: MergeInputs<D>, options?: CommonOptions<Partial<Attention<D>>>): Results<Attention<D>>;
}

type Side = { readonly out: Operand; readonly lse: Operand };

const ROWS_PER_BLOCK = 4;
const OUT = { dtypes: FLOATS } as const;
const LSE = { dtypes: ["float32"] } as const;

/** A packed operand as a batch of one. */
export function batched(operand: Operand, rank: number): Operand {
  return operand.shape.length < rank ? (operand.reshaped([1, ...operand.shape]) as Operand) : operand;
}

export function mergeLaunch(sides: readonly ((Side & { readonly parts: number }) | null)[], merged: Side): Launch {
  const [batch, rows, heads, size] = merged.out.shape;
  const params = { sides, merged: { ...merged, parts: 1 }, heads: divisor(heads), rows: divisor(rows), batch, size };
  return { kernel: "merge", grid: [ceilDiv(batch * rows * heads, ROWS_PER_BLOCK)], params };
}

/**
 * The attention over two disjoint sets of keys together, in the dtype of `out`.
 * To run in place, pass `out` and `lse` as `options.out` too.
 */
export const mergeAttention: MergeAttention = defineOp({
  name: "mergeAttention",
  inputs: { out: OUT, lse: LSE, otherOut: OUT, otherLse: LSE },
  options: {},
  knobs: {},
  inPlace: { out: "out", lse: "lse" },
  kernels,

  check({ out, lse, otherOut, otherLse }) {
    const [rows, heads, size] = out.shape.slice(-3);
    if (![3, 4].includes(out.shape.length) || size % 4 !== 0) {
      throw shapeError(
        `out must be [B, S, H, D] or [T, H, D] with D a multiple of 4, but has shape ${showShape(out.shape)}`,
      );
    }
    expectDims("lse", lse, [...out.shape.slice(0, -3), heads, rows]);
    expectDims("otherOut", otherOut, out.shape);
    expectDims("otherLse", otherLse, lse.shape);
    return { out: { dtype: out.dtype, shape: out.shape }, lse: { dtype: lse.dtype, shape: lse.shape } };
  },

  plan({ inputs, results }, planner) {
    const side = (out: Operand, lse: Operand): Side & { parts: number } => ({
      out: batched(planner.alignedRows(out, 4 * itemBytes(out.dtype)), 4),
      lse: batched(lse, 3),
      parts: 1,
    });
    const launch = mergeLaunch(
      [side(inputs.out, inputs.lse), side(inputs.otherOut, inputs.otherLse)],
      side(results.out, results.lse),
    );
    return { name: "rows", reason: "it is the only program", config: {}, launches: [launch] };
  },

  reference({ inputs, results }) {
    const [rows, heads, size] = inputs.out.shape.slice(-3);
    const [first, second, firstLse, secondLse] = [inputs.out, inputs.otherOut, inputs.lse, inputs.otherLse].map((it) =>
      it.read(),
    );
    const lse = firstLse.map((it, i) => logAddExp(it, secondLse[i]));
    const out = first.map((value, i) => {
      const token = Math.floor(i / size / heads);
      const head = Math.floor(i / size) % heads;
      const at = (Math.floor(token / rows) * heads + head) * rows + (token % rows);
      const share = (own: number, x: number): number => (own === -Infinity ? 0 : Math.exp(own - lse[at]) * x);
      return share(firstLse[at], value) + share(secondLse[at], second[i]);
    });
    results.out.write(out);
    results.lse.write(lse);
  },
});

function logAddExp(a: number, b: number): number {
  const most = Math.max(a, b);
  return most === -Infinity ? most : most + Math.log(Math.exp(a - most) + Math.exp(b - most));
}
