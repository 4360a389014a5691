import type { Knobs } from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  type InputRules,
  itemBytes,
  type Operand,
  type PlannedCall,
  type Planner,
  type Program,
  rotatingBlock,
} from "@warpfuse/core/kit";
import type { OffsetNormOptions } from "./norms.ts";
import { type OutputFormat, scalesRows } from "./outputFormat.ts";

export const fusedKnobs = {
  clusterSize: { description: "On Hopper, how many blocks share a gate's quantised row", values: [1, 2, 4, 8] },
} as const satisfies Knobs;

/** An operation's place in native/fused_rows.cuh. */
export interface RowKernel {
  readonly name: string;
  /** The names of the inputs that the functor sees as `x` and `y`. Both are `[T, size]` or `[T, heads, size]`. */
  readonly operands: readonly [x: string, y?: string];
  /** Whether `y` is one row, `[size]`, that serves all. */
  readonly sharesY?: boolean;
  /** The input that the functor sees as `weight`, if it has another name. */
  readonly weightName?: string;
  /** Whether the functor sums over a whole row, which one block must then hold. */
  readonly sumsRow?: boolean;
  /** Whether the functor leaves a thread registers for 32 values, and not only 16. Default: true. */
  readonly takesLongRows?: boolean;
}

const [MOST_THREADS, STREAMING_THREADS, LEAST_COLUMNS_PER_BLOCK] = [1024, 128, 1024];

/** The most that a block's registers hold. */
export function mostColumnsOf({ takesLongRows = true }: RowKernel): number {
  return (takesLongRows ? 32 : 16) * MOST_THREADS;
}

/** As many blocks as have work enough, while the device has an SM for each. */
function clusterSizeFor(rows: number, columns: number, smCount: number): 1 | 2 | 4 | 8 {
  return (
    fusedKnobs.clusterSize.values.findLast((it) => it * rows <= smCount && it * LEAST_COLUMNS_PER_BLOCK <= columns) ?? 1
  );
}

export function planFusedRows(
  { name, operands, sumsRow, sharesY, takesLongRows = true, weightName = "weight" }: RowKernel,
  {
    inputs,
    results,
    options,
    config,
  }: PlannedCall<InputRules, OutputFormat & OffsetNormOptions & { readonly from?: number }, typeof fusedKnobs>,
  planner: Planner,
): Program<typeof fusedKnobs> {
  const [rows, columns] = results.data.shape;
  const { dtype, shape } = inputs[operands[0]];
  const size = shape.at(-1) as number;
  const inHeads = (operand: Operand | undefined): Operand | null =>
    operand ? (planner.alignedRows(operand).reshaped([rows, columns / size, size]) as Operand) : null;

  const { smCount } = planner.target;
  const isStreamed = !sumsRow && !scalesRows(options);
  const canCluster = !sumsRow && !isStreamed && planner.isHopper;
  const clusterSize = canCluster ? (config.clusterSize ?? clusterSizeFor(rows, columns, smCount)) : 1;
  const parts = isStreamed ? ceilDiv(columns, 16 * STREAMING_THREADS) : clusterSize;
  // Of many rows, two then fit an SM, and one loads while the other computes. A row's sum would change its order.
  const mostThreads = takesLongRows && !sumsRow && rows > 2 * smCount ? MOST_THREADS / 2 : MOST_THREADS;
  const held = columns > 16 * mostThreads * parts ? 32 : 16;
  const { threads, sharedBytes, rotation } = rotatingBlock(ceilDiv(columns, held * parts), options.rotate);

  const [x, given] = [inHeads(inputs[operands[0]]), inputs[operands[1] ?? ""]];
  const y = inHeads(sharesY ? planner.alignedRows(given).expanded(rows).permute(1, 0) : given);
  const [weight, format] = [inputs[weightName], options.quantize ?? ("float" as const)];
  const isDense = [x, y].every((it) => !it || size === columns || it.strides[1] === size);
  const params = {
    ...{
      x,
      y,
      weight: weight ? planner.alignedRows(weight) : null,
      sum: results.sum ? planner.matrix(results.sum) : null,
    },
    output: {
      data: planner.matrix(results.data, { int8: 1, fp8: options.block ? 16 : 8, float: 16 }[format]),
      floats: results.float ? planner.matrix(results.float) : null,
      scale: results.scale?.reshaped([rows, columns / (options.block ?? columns)]) ?? null,
      rotation,
    },
    ...{ size: divisor(size), rows, columns, parts, eps: options.eps ?? 0, weightOffset: options.weightOffset ?? 0 },
    from: options.from ?? 0,
    weightBytes: weight ? size * itemBytes(weight.dtype) : 0,
    // Half of the blocks that fit at once, which is quantizeInt8's default.
    ahead: parts === 1 && isDense ? Math.floor((Math.floor(MOST_THREADS / threads) * smCount) / 2) : 0,
  };
  const kernel = `${name}.${dtype}.${format}${options.block ? "Blocks" : ""}.${held}`;
  const launch = { kernel, grid: [rows * parts] as const, threads, sharedBytes, params };
  return {
    name: isStreamed ? "pieces" : "rows",
    reason: isStreamed ? "no value depends on the rest of its row" : "a row stays in registers while it is reduced",
    config: canCluster ? { clusterSize } : {},
    launches: [clusterSize > 1 ? { ...launch, clusterSize } : launch],
  };
}
