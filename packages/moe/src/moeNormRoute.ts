import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  type Call,
  ceilDiv,
  expectDims,
  type HostTensor,
  type InputRules,
  normEps,
  type OptionRules,
  oneOf,
  type PlannedCall,
  type Planner,
  type Program,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { dot } from "#cpu-kit";
import {
  type Choosing,
  type ChoosingOptions,
  choosingRules,
  kernelSizeFor,
  type Routing,
  routingSpecs,
  writeRouting,
} from "./choosing.ts";
import { kernels } from "./kernels.ts";

type Half = Tensor<"bfloat16">;

export interface MoeNormRouteInputs {
  /** `[T, H]` */
  readonly x: Half;
  /** `[T, H]` */
  readonly residual?: Half | undefined;
  /** `[H]`: the RMS norm's weight. */
  readonly norm: Half;
  /** `[E, H]`, or with `hasShared` `[E + 1, H]`. */
  readonly router: Half;
}

/** `data` is the normed rows. With a residual, `sum` is `x + residual`. */
export type NormedRouting = Routing & { readonly data: Half; readonly sum?: Half };

export interface MoeNormRouteOptions extends ChoosingOptions, CommonOptions<NormedRouting, Record<never, never>> {
  /** Whether the router's last row gives a shared expert's logit. Default: false. */
  readonly hasShared?: boolean;
  /** Added to the mean square. Default: 1e-6. */
  readonly eps?: number;
  /** Added to `norm`: 1 for the zero-centred norms of Qwen3.5. Default: 0. */
  readonly weightOffset?: 0 | 1;
}

export interface MoeNormRoute extends OpMembers<MoeNormRouteInputs, MoeNormRouteOptions> {
  (inputs: MoeNormRouteInputs, options: MoeNormRouteOptions): NormedRouting;
}

type Options = Required<Pick<MoeNormRouteOptions, keyof ChoosingOptions | "hasShared" | "eps" | "weightOffset">>;

// As in norm_route.cu. A block also has a warp for each of its tokens.
const BLOCK_TOKENS = 8;
const BLOCK_ROWS = 16;
const MOST_WARPS = 16;
const SLICE_COLUMNS = 128;

/** A grid's second axis has at most 65535 blocks. */
const MOST_TOKENS = BLOCK_TOKENS * 65535;

const HALF = { dtypes: ["bfloat16"] } as const;
const rules = {
  x: HALF,
  residual: { ...HALF, optional: true },
  norm: HALF,
  router: HALF,
} as const satisfies InputRules;

const options: OptionRules<Options> = {
  ...choosingRules,
  hasShared: oneOf(false, true),
  eps: normEps,
  weightOffset: oneOf(0, 1),
};

function choosingOf(router: TensorSpec, { topK, normalize, hasShared }: Options): Choosing {
  return { experts: router.shape[0] - Number(hasShared), topK, normalize, hasShared };
}

function plan(
  { inputs, results, options }: PlannedCall<typeof rules, Options, Record<never, never>>,
  planner: Planner,
): Program {
  const [tokens, columns] = inputs.x.shape;
  const [rows] = inputs.router.shape;
  const { ids, weights, ...normed } = results;
  const aligned = Object.entries({ ...inputs, ...normed }).map(([name, it]) => [
    name,
    it ? planner.alignedRows(it) : null,
  ]);
  const choosing = choosingOf(inputs.router, options);
  const groups = ceilDiv(tokens, BLOCK_TOKENS);
  const launch = {
    kernel: `norm-route.${kernelSizeFor(choosing.experts)}`,
    grid: [ceilDiv(rows, BLOCK_ROWS), groups] as const,
    threads: 32 * Math.min(Math.max(ceilDiv(columns, SLICE_COLUMNS), BLOCK_TOKENS), MOST_WARPS),
    params: {
      residual: null,
      sum: null,
      ...Object.fromEntries(aligned),
      logits: planner.scratch("logits", [tokens, rows], "float32"),
      arrivals: planner.restoredCounters("arrivals", groups),
      choosing: { ids, weights, ...choosing },
      tokens,
      rows,
      columns,
      eps: options.eps,
      weightOffset: options.weightOffset,
    },
  };
  return { name: "blocks", reason: "each block norms eight tokens for 16 experts", config: {}, launches: [launch] };
}

function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [tokens, width] = inputs.x.shape;
  const rowOf = (all: Float64Array, row: number): Float64Array => all.subarray(row * width, (row + 1) * width);
  const residual = inputs.residual?.read();
  if (residual) results.sum.write(inputs.x.read().map((it, i) => it + residual[i]));
  const sums = (results.sum ?? inputs.x).read();
  const norm = inputs.norm.read();
  const factors = Array.from({ length: tokens }, (_, token) => {
    const row = rowOf(sums, token);
    return (dot(row, row) / width + options.eps) ** -0.5;
  });
  results.data.write(
    sums.map((it, i) => it * factors[Math.floor(i / width)] * (options.weightOffset + norm[i % width])),
  );

  const data = results.data.read();
  const router = inputs.router.read();
  const choosing = choosingOf(inputs.router, options);
  writeRouting(results, choosing, (token) => {
    const logits = new Float64Array(inputs.router.shape[0]).map((_, row) =>
      dot(rowOf(router, row), rowOf(data, token)),
    );
    return [logits.subarray(0, choosing.experts), logits.at(-1)];
  });
}

/** For few tokens, in one launch: `addRmsNorm`, the router's product in FP32, and `moeRoute`. */
export const moeNormRoute: MoeNormRoute = defineOp({
  name: "moeNormRoute",
  inputs: rules,
  options,
  knobs: {},
  kernels,

  check({ x, residual, norm, router }, given) {
    expectDims("x", x, ["T", "H"]);
    const [tokens, width] = x.shape;
    if (width === 0 || width % 8 !== 0) throw shapeError(`x needs a positive multiple of 8 columns, not ${width}`);
    if (tokens > MOST_TOKENS) throw shapeError(`x has ${tokens} tokens, but may have ${MOST_TOKENS}`);
    expectDims("residual", residual, x.shape);
    expectDims("norm", norm, [width]);
    expectDims("router", router, ["E", width]);
    const data = { dtype: x.dtype, shape: x.shape };
    return { data, ...(residual && { sum: data }), ...routingSpecs("router", tokens, choosingOf(router, given)) };
  },

  plan,
  reference,
});
