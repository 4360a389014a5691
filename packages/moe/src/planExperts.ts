// The launches' sizes depend on no routing: sort the pairs by expert, gate/up with SwiGLU, down, and the weighted sum.
// A pair is one choice of one token, and a tile is up to `height` pairs that chose one expert.
import {
  ceilDiv,
  type Launch,
  type Operand,
  type Params,
  type PlannedCall,
  type Planner,
  type Program,
  roundUp,
} from "@warpfuse/core/kit";
import { idLimitOf, type knobs, type inputs as rules, weightOf } from "./contract.ts";
import { BITS, depthOf, type ExpertWeight, formatOf, scaleBlockOf } from "./ExpertWeight.ts";
import { MOST_EXPERTS } from "./limits.ts";

type Height = (typeof knobs.height.values)[number];

const GROUPED_HEIGHT = 64;

/** The weight rows of a block, as in few_tokens.cuh and many_tokens.cuh. */
const FEW_BLOCK_ROWS = 32;
const GROUPED_BLOCK_ROWS = 256;

/** With few tokens a block's warps share out the depth, and each takes this much of a weight row in a turn. */
const TURN_BYTES = 128;
const MOST_FEW_WARPS = 4;

/** A block of the weighted sum has 128 threads, with eight columns each. */
const SUM_BLOCK_COLUMNS = 1024;

/** The lowest tile that holds all the pairs of most experts, so that few are read twice. Reasoned, and not tuned. */
function heightFor(tokens: number, pairsPerExpert: number): Height {
  if (tokens <= 8 || pairsPerExpert <= 4) return 8;
  return tokens <= 16 || pairsPerExpert <= 16 ? 16 : GROUPED_HEIGHT;
}

/** For any routing: only an expert's last tile can be short, and it holds at least one pair. */
export function mostTiles(pairs: number, experts: number, height: number): number {
  const chosen = Math.min(pairs, experts);
  return chosen + Math.floor((pairs - chosen) / height);
}

interface Tiling {
  readonly height: Height;
  readonly count: number;
  /** Fills a `Tiling` of tile.cuh. */
  readonly params: Params;
  readonly launches: readonly Launch[];
}

/** A warp can look at this many pairs at once, so the products' blocks find their own tiles. */
const MOST_UNSORTED_PAIRS = 64;

function planTiling(ids: Operand, experts: number, height: Height, planner: Planner): Tiling {
  const [tokens, topK] = ids.shape;
  const pairs = tokens * topK;
  const routing = { ids, pairs, topK, experts };
  if (pairs <= MOST_UNSORTED_PAIRS)
    return { height, count: pairs, params: { ...routing, tiles: null, sortedPairs: null }, launches: [] };
  const count = mostTiles(pairs, experts, height);
  const tiles = planner.scratch("tiles", [count, 4], "int32");
  const params = { ...routing, tiles, sortedPairs: planner.scratch("sorted pairs", [pairs], "int32") };
  const group: Launch = {
    kernel: "group",
    grid: [1],
    threads: roundUp(Math.max(experts, Math.min(pairs, MOST_EXPERTS)), 32),
    params: { ...params, tileHeight: height, tileCount: count },
  };
  return { height, count, params, launches: [group] };
}

/** What fills a format of formats.cuh, and the scales that are left to the epilogue. */
function weightParams(weight: ExpertWeight<Operand>, planner: Planner): Params {
  const codes = planner.alignedRows(weight.codes);
  if (!weight.scales) return { weight: { codes }, rowScales: null };
  const { height, width } = scaleBlockOf(weight);
  if (formatOf(weight) === "fp8") {
    const scales = planner.alignedRows(planner.cast(weight.scales, "float32"), 1);
    if (height > 1) return { weight: { codes, scales }, rowScales: null };
    return { weight: { codes, scales: null }, rowScales: scales.reshaped(scales.shape.slice(0, 2)) as Operand };
  }
  const scales = planner.alignedRows(weight.scales, 1);
  const zeros = weight.zeros ? planner.alignedRows(weight.zeros, 1) : null;
  return {
    weight: { codes, scales, zeros, groupShift: Math.ceil(Math.log2(width)) },
    rowScales: weight.rowScales ?? null,
  };
}

function productLaunch(
  input: Operand,
  weight: ExpertWeight<Operand>,
  out: Operand,
  tiling: Tiling,
  planner: Planner,
): Launch {
  const { height } = tiling;
  const format = formatOf(weight);
  const rowBytes = (depthOf(weight) * BITS[format]) / 8;
  const isFew = height < GROUPED_HEIGHT;
  const blocksPerTile = ceilDiv(weight.codes.shape[1], isFew ? FEW_BLOCK_ROWS : GROUPED_BLOCK_ROWS);
  return {
    kernel: `product.${format}.${height}`,
    grid: [tiling.count * blocksPerTile],
    threads: isFew ? 32 * Math.min(ceilDiv(rowBytes, TURN_BYTES), MOST_FEW_WARPS) : undefined,
    params: {
      tiling: tiling.params,
      in: input,
      ...weightParams(weight, planner),
      out,
      pairsPerRow: out.shape[0] / input.shape[0],
      columns: out.shape[1],
      rowBytes,
      blocksPerTile,
      isSwiglu: weight.name === "gateUp",
    },
  };
}

export function planExperts(
  call: PlannedCall<typeof rules, object, typeof knobs>,
  planner: Planner,
): Program<typeof knobs> {
  const { inputs } = call;
  const { x, ids, weights } = inputs;
  const gateUp = weightOf(inputs, "gateUp");
  const down = weightOf(inputs, "down");
  const [tokens, width] = x.shape;
  const [experts, rows] = gateUp.codes.shape;
  const topK = ids.shape[1];
  const pairs = tokens * topK;
  const { height = heightFor(tokens, pairs / experts) } = call.config;

  const tiling = planTiling(ids, experts, height, planner);
  const hidden = planner.scratch("hidden", [pairs, rows / 2], "bfloat16");
  const results = planner.scratch("results", [pairs, width], "bfloat16");
  const fault = planner.faultFlag(`ids must be below ${idLimitOf(inputs)}`);
  const shared = inputs.shared ? planner.alignedRows(inputs.shared) : null;
  const out = planner.alignedRows(call.results.out);
  const isFew = height < GROUPED_HEIGHT;
  return {
    name: isFew ? "few-tokens" : "grouped",
    reason: isFew
      ? `reading the chosen experts takes all the time, so each block streams ${FEW_BLOCK_ROWS} rows of one`
      : "each expert has enough tokens for a tiled GEMM",
    config: { height },
    launches: [
      ...tiling.launches,
      productLaunch(planner.alignedRows(x), gateUp, hidden, tiling, planner),
      productLaunch(hidden, down, results, tiling, planner),
      {
        kernel: "weighted-sum",
        grid: [tokens, ceilDiv(width, SUM_BLOCK_COLUMNS)],
        params: { ids, weights, results, shared, out, topK, experts, width, fault },
      },
    ],
  };
}
