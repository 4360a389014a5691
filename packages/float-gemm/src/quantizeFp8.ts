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
  FLOATS,
  type InputRules,
  itemBytes,
  type Launch,
  type Operand,
  oneOf,
  type PlannedCall,
  type Planner,
  type Program,
  roundUp,
  SCALE_BLOCK,
  shapeError,
  type TensorSpec,
  writeFp8Rows,
} from "@warpfuse/core/kit";
import { FP8 } from "./contract.ts";
import { kernels } from "./kernels.ts";

export interface QuantizedFp8 {
  /** `[..., K]` */
  readonly data: Tensor<"float8_e4m3fn">;
  /** `[...]`, or `[..., K / 128]` with `block`. */
  readonly scale: Tensor<"float32">;
}

export interface QuantizeFp8Inputs {
  /** `[..., K]` */
  readonly x: Tensor<FloatDType>;
}

export interface QuantizeFp8Options extends CommonOptions<Partial<QuantizedFp8>, Record<never, never>> {
  /** A scale for each 128 values, where K is a multiple of that. Default: one for each row. */
  readonly block?: 128;
}

export interface QuantizeFp8 extends OpMembers<QuantizeFp8Inputs, QuantizeFp8Options> {
  (inputs: QuantizeFp8Inputs, options?: QuantizeFp8Options): Results<QuantizedFp8>;
}

type Options = { readonly block: 128 | undefined };
type QuantizeCall = PlannedCall<typeof rules, Options, Record<never, never>>;

const rules = { x: { dtypes: FLOATS } } as const satisfies InputRules;

export const blockRule = oneOf(undefined, SCALE_BLOCK);

// As in quantize.cu.
const ROW_VALUES_PER_THREAD = 32;
const MOST_THREADS = 1024;
const RUNS_PER_BLOCK = 32;

export function blocksAlong(depth: number): number {
  if (depth % SCALE_BLOCK === 0) return depth / SCALE_BLOCK;
  throw shapeError(`with block scales, K must be a multiple of ${SCALE_BLOCK}, but is ${depth}`);
}

export function quantizedSpecs(shape: readonly number[], block: Options["block"]): Record<string, TensorSpec> {
  const depth = shape.at(-1);
  if (depth === undefined) throw shapeError("x must have shape [..., K], but is a scalar");
  const scales = block ? shape.with(-1, blocksAlong(depth)) : shape.slice(0, -1);
  return { data: { dtype: FP8, shape }, scale: { dtype: "float32", shape: scales } };
}

function planRows({ inputs, results }: QuantizeCall, planner: Planner): Program {
  const x = planner.matrix(inputs.x, 1);
  const [rows, columns] = x.shape;
  const threads = Math.min(roundUp(ceilDiv(Math.max(columns, 1), ROW_VALUES_PER_THREAD), 32), MOST_THREADS);
  const resident = Math.floor(MOST_THREADS / threads) * planner.target.smCount;
  const canPrefetch = x.hasAlignedRows() && columns * itemBytes(x.dtype) >= 16;
  const params = {
    x,
    rows,
    columns,
    data: planner.matrix(results.data, 1),
    ahead: canPrefetch ? Math.floor(resident / 2) : 0,
    scale: planner.require(results.scale, "evenly spaced values", (it) => it.reshaped([rows])),
  };
  const fits = columns <= ROW_VALUES_PER_THREAD * threads;
  return {
    name: "rows",
    reason: fits ? "a row fits in a block's registers" : "the end of a row is read twice",
    config: {},
    launches: [{ kernel: `quantize-rows.${x.dtype}`, grid: [rows], threads, params }],
  };
}

export function runsLaunch(floats: Operand, results: QuantizeCall["results"], planner: Planner): Launch {
  const x = planner.matrix(floats);
  const rows = x.shape[0];
  const runsPerRow = x.shape[1] / SCALE_BLOCK;
  const params = {
    x,
    data: planner.matrix(results.data),
    runs: rows * runsPerRow,
    runsPerRow: divisor(runsPerRow),
    scale: planner.require(results.scale, "evenly spaced rows", (it) => it.asMatrix()),
  };
  return { kernel: `quantize-runs.${x.dtype}`, grid: [ceilDiv(params.runs, RUNS_PER_BLOCK)], params };
}

function planRuns({ inputs, results }: QuantizeCall, planner: Planner): Program {
  const launches = [runsLaunch(inputs.x, results, planner)];
  return { name: "runs", reason: "eight lanes hold the 128 values that share a scale", config: {}, launches };
}

/** E4M3 codes, with `scale = amax / 448`. Zeros get scale 0, and values that share a scale with Inf or NaN get NaN. */
export const quantizeFp8: QuantizeFp8 = defineOp({
  name: "quantizeFp8",
  inputs: rules,
  options: { block: blockRule },
  knobs: {},
  kernels,
  check: ({ x }, { block }) => quantizedSpecs(x.shape, block),
  plan: (call: QuantizeCall, planner) => (call.options.block ? planRuns : planRows)(call, planner),
  reference: ({ inputs: { x }, results, options }) => writeFp8Rows(x.read(), results, options.block),
});
