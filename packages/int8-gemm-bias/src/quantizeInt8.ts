import {
  type CommonOptions,
  defineOp,
  type FloatDType,
  type Knobs,
  type OpMembers,
  type Results,
  type Tensor,
} from "@warpfuse/core";
import {
  type Call,
  ceilDiv,
  FLOATS,
  type HostTensor,
  type InputRules,
  type Inputs,
  itemBytes,
  type PlannedCall,
  type Planner,
  type Program,
  product,
  rotateRule,
  rotatingBlock,
  shapeError,
  type TensorSpec,
  writeInt8Rows,
} from "@warpfuse/core/kit";
import { kernels } from "./kernels.ts";

export interface QuantizedInt8 {
  /** `[..., K]` */
  readonly data: Tensor<"int8">;
  /** `[...]` */
  readonly scale: Tensor<"float32">;
}

export interface QuantizeInt8Inputs {
  /** `[..., K]` */
  readonly x: Tensor<FloatDType>;
}

export interface QuantizeInt8Options extends CommonOptions<Partial<QuantizedInt8>, typeof knobs> {
  /** Applies ConvRot first, to runs of this many values: a power of 4 that divides K, usually 256. */
  readonly rotate?: number;
}

export interface QuantizeInt8 extends OpMembers<QuantizeInt8Inputs, QuantizeInt8Options> {
  (inputs: QuantizeInt8Inputs, options?: QuantizeInt8Options): Results<QuantizedInt8>;
}

type Options = { readonly rotate: number | undefined };

const rules = { x: { dtypes: FLOATS } } as const satisfies InputRules;
const knobs = {
  lookahead: {
    description: "How many blocks ahead, in halves of those that fit at once, rows are prefetched",
    values: [0, 1, 2],
  },
} as const satisfies Knobs;

const VALUES_PER_THREAD = 32;
const MOST_THREADS = 1024;

function check({ x }: Inputs<typeof rules, TensorSpec>, { rotate = 1 }: Options): Record<string, TensorSpec> {
  const depth = x.shape.at(-1);
  if (depth === undefined) throw shapeError("x must have shape [..., K], but is a scalar");
  if (depth % rotate !== 0) throw shapeError(`rotate is ${rotate}, which does not divide the ${depth} columns of x`);
  return { data: { dtype: "int8", shape: x.shape }, scale: { dtype: "float32", shape: x.shape.slice(0, -1) } };
}

function plan(
  { inputs, results, options: { rotate = 1 }, config }: PlannedCall<typeof rules, Options, typeof knobs>,
  planner: Planner,
): Program<typeof knobs> {
  const x = planner.matrix(inputs.x, 1);
  const [rows, columns] = x.shape;
  const least = Math.min(ceilDiv(Math.max(columns, 1), VALUES_PER_THREAD), MOST_THREADS);
  const { threads, sharedBytes, rotation } = rotatingBlock(least, rotate);
  const { lookahead = 1 } = config;
  const resident = Math.floor(MOST_THREADS / threads) * planner.target.smCount;
  const canPrefetch = x.hasAlignedRows() && columns * itemBytes(x.dtype) >= 16;
  const params = {
    x,
    data: planner.matrix(results.data, 1),
    scale: planner.require(results.scale, "evenly spaced values", (it) => it.reshaped([rows])),
    rows,
    columns,
    rotation,
    ahead: canPrefetch ? Math.floor((lookahead * resident) / 2) : 0,
  };
  const launch = { kernel: `quantize.${x.dtype}`, grid: [rows] as const, threads, sharedBytes, params };
  const reason =
    columns <= VALUES_PER_THREAD * threads ? "a row fits in a block's registers" : "the end of a row is read twice";
  return { name: "rows", reason, config: { lookahead }, launches: [launch] };
}

function reference({ inputs: { x }, results, options }: Call<typeof rules, Options, HostTensor>): void {
  writeInt8Rows(x.read(), results, options.rotate);
}

/** Symmetric INT8 with one scale for each row. A zero row gets scale 0, and a row with Inf or NaN gets NaN. */
export const quantizeInt8: QuantizeInt8 = defineOp({
  name: "quantizeInt8",
  inputs: rules,
  options: { rotate: rotateRule },
  knobs,
  kernels,
  check,
  plan,
  reference,
  tuning: {
    version: 1,
    knobs: ["lookahead"],
    problem: ({ x }, { rotate = 1 }) => ({
      dtype: x.dtype,
      m: product(x.shape.slice(0, -1)),
      k: x.shape.at(-1),
      rotate,
    }),
  },
});
