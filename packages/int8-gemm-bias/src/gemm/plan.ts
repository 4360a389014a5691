import type { Config } from "@warpfuse/core";
import {
  ceilDiv,
  describeProduct,
  divisor,
  itemBytes,
  type Launch,
  type Operand,
  type PlannedCall,
  type Planner,
  type Product,
  type Program,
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

const FEW_ROWS = 32;
const CONSUMER_WARPS = 8;
const RESIDENT_WARPS = 16;

function planFewRows(
  { rows, weightRows, a, out, weights, epilogue, halvesOf }: Product,
  format: string,
  config: Config<typeof knobs>,
  planner: Planner,
): GemmProgram {
  // A second wave would leave memory idle between the two, so blocks shrink until all fit at once.
  const [blocks, resident] = [ceilDiv(weightRows, 32), RESIDENT_WARPS * planner.target.smCount];
  const { warps = ([16, 8] as const).find((it) => it * blocks <= resident) ?? 4 } = config;
  const paddedRows = [8, 16].find((it) => rows <= it) ?? FEW_ROWS;
  const params = {
    a,
    weights: halvesOf(weights.map((it) => planner.matrix(it))),
    out: planner.require(out, "evenly spaced rows", (it) => it.asMatrix()),
    epilogue,
    weightBytes: weights[0].shape[1],
    firstWave: resident / warps,
  };
  const launch = {
    kernel: `few-rows.${format}.${paddedRows}`,
    grid: [blocks] as const,
    threads: 32 * warps,
    sharedBytes: 4 * warps * paddedRows * 36,
    params,
  };
  return {
    name: "few-rows",
    reason: `with ${rows} rows, reading the weights takes all the time`,
    config: { tile: "few-rows", warps },
    launches: [launch],
  };
}

function planPortable(
  { rows, weightRows, depth, a, out, weights, epilogue, halvesOf }: Product,
  { band = 8 }: Config<typeof knobs>,
  planner: Planner,
): GemmProgram {
  const order = { down: ceilDiv(rows, TILE_ROWS), across: ceilDiv(weightRows, 128), band };
  const params = { a, weights: halvesOf(weights), out: planner.matrix(out), epilogue, order, depth };
  return {
    name: "portable",
    reason: `${depth === 0 ? "TMA cannot describe empty operands" : "this GPU has no wgmma"}, so blocks take whole 128 x 128 tiles`,
    config: { tile: "128x128", schedule: "regular", band },
    launches: [{ kernel: "portable", grid: [order.down * order.across], params }],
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
  const [, weightBytes] = gemm.weights[0].shape;
  const wantsFewRows = config.tile
    ? config.tile === "few-rows"
    : !(config.schedule ?? config.pieces ?? config.cluster ?? config.band);
  if (wantsFewRows && gemm.rows <= FEW_ROWS && weightBytes > 0 && weightBytes % 16 === 0) {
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
