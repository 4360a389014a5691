import type { Config } from "@warpfuse/core";
import {
  ceilDiv,
  describeProduct,
  divisor,
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  itemBytes,
  type Launch,
  type Operand,
  type PlannedCall,
  type Planner,
  type Product,
  type Program,
  portableTilesLaunch,
  product,
  roundUp,
  streamingGrid,
  TensorMap,
  type Tuning,
} from "@warpfuse/core/kit";
import { type inputs, type knobs, type Options, projectionsOf } from "./contract.ts";
import { chooseCovering, TILE_ROWS } from "./schedule.ts";

type GemmCall = PlannedCall<typeof inputs, Options, typeof knobs>;
type GemmProgram = Program<typeof knobs>;

const CONSUMER_WARPS = 8;

function planFewRows(gemm: Product, format: string, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  const { warps = fewRowsWarps(gemm, planner) } = config;
  return {
    name: "few-rows",
    reason: `with ${gemm.rows} rows, reading the weights takes all the time`,
    config: { tile: "few-rows", warps },
    launches: [fewRowsLaunch(`few-rows.${format}`, gemm, warps, planner)],
  };
}

function planPortable(gemm: Product, { band = 8 }: Config<typeof knobs>, planner: Planner): GemmProgram {
  return {
    name: "portable",
    reason: `${gemm.depth === 0 ? "TMA cannot describe empty operands" : "this GPU has no wgmma"}, so blocks take whole 128 x 128 tiles`,
    config: { tile: "128x128", schedule: "regular", band },
    launches: [portableTilesLaunch("portable", gemm, band, planner)],
  };
}

/** TMA stores whole 16-byte vectors, so a row that ends inside one would spill into what follows it. */
function wholeVectors(out: Operand, planner: Planner): Operand {
  const isWhole = ((out.shape.at(-1) as number) * itemBytes(out.dtype)) % 16 === 0;
  const adapt = (it: Operand): Operand | false | undefined =>
    (isWhole || !it.isAt(out)) && it.hasAlignedRows() && it.asMatrix();
  return planner.require(out, "evenly spaced rows of whole, aligned 16-byte vectors", adapt);
}

function planHopper(gemm: Product, asked: Config<typeof knobs>, planner: Planner): GemmProgram {
  const { config, tileColumns, cluster, order, schedule } = chooseCovering(gemm, planner.target.smCount, asked);
  const { workers, wholeTiles, sharedTiles } = schedule;
  const { band = 4 } = asked;
  const slots = (workers + sharedTiles) * cluster;
  const partials = sharedTiles > 0 ? planner.scratch("partial sums", [slots, TILE_ROWS, tileColumns], "int32") : null;
  const arrivals =
    sharedTiles > 0 ? planner.restoredCounters("arrivals", sharedTiles * cluster * CONSUMER_WARPS) : null;
  const params = {
    a: new TensorMap(gemm.a, [TILE_ROWS]),
    weights: gemm.halvesOf(gemm.weights).map((it) => new TensorMap(it, [tileColumns / 2])),
    out: new TensorMap(wholeVectors(gemm.out, planner), [TILE_ROWS / CONSUMER_WARPS]),
    ...{ epilogue: gemm.epilogue, order: { ...order, band }, schedule, partials, arrivals, clusterSize: cluster },
  };
  const launches: Launch[] = [
    { kernel: `hopper.${config.tile}`, grid: [workers * cluster], clusterSize: cluster, params },
  ];
  const reason = `${workers} clusters take ${wholeTiles} whole tiles and share ${sharedTiles}`;
  return { name: "hopper", reason, config: { ...config, band }, launches };
}

/** Tensor cores have no INT4, so the tiled programs read a copy that is widened to INT8. */
function unpacked(weight: Operand, planner: Planner): { codes: Operand; launches: Launch[] } {
  const [rows, bytes] = weight.shape;
  const vectors = ceilDiv(bytes, 8);
  const codes = planner.scratch("INT8 weights", [rows, roundUp(2 * bytes, 16)], "int8").narrow(1, 0, 2 * bytes);
  const params = {
    packed: planner.matrix(weight, 8),
    codes,
    bytes,
    count: rows * vectors,
    vectorsPerRow: divisor(vectors),
  };
  return {
    codes,
    launches: bytes > 0 ? [{ kernel: "unpack-int4", grid: streamingGrid(params.count, 128), params }] : [],
  };
}

export function plan(call: GemmCall, planner: Planner): GemmProgram {
  const { inputs, results, config } = call;
  const { weightFormat, activation } = call.options;
  const gemm = describeProduct(
    { a: inputs.a, rowScales: inputs.aScale, weights: projectionsOf(inputs), out: results.out, activation },
    planner,
  );
  const wantsFewRows = config.tile
    ? config.tile === "few-rows"
    : !(config.schedule ?? config.pieces ?? config.cluster ?? config.band);
  if (wantsFewRows && fitsFewRows(gemm)) {
    return planFewRows(gemm, weightFormat, config, planner);
  }
  const prepared = gemm.weights.map((it) =>
    weightFormat === "int4" ? unpacked(it, planner) : { codes: planner.matrix(it), launches: [] },
  );
  const planTiles = planner.isHopper && gemm.depth > 0 ? planHopper : planPortable;
  const program = planTiles({ ...gemm, weights: prepared.map(({ codes }) => codes) }, config, planner);
  return { ...program, launches: [...prepared.flatMap(({ launches }) => launches), ...program.launches] };
}

export const tuning: Tuning<typeof inputs, Options, typeof knobs> = {
  version: 1,
  knobs: ["tile", "schedule", "pieces", "cluster", "band", "warps"],
  table: new URL("../../bench/tuned.json", import.meta.url),
  // The best tile turns on how the last wave fills, which the cost model knows better than a neighbouring shape.
  reach: 1,
  problem: ({ aScale, a, weight, upWeight }, options) => ({
    m: product(aScale.shape),
    n: weight.shape[0] * (upWeight ? 2 : 1),
    k: a.shape.at(-1),
    ...options,
  }),
};
