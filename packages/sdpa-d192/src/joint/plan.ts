import { DTYPES } from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  type Launch,
  type Operand,
  type Params,
  type PlannedCall,
  type Planner,
  type Program,
  TensorMap,
} from "@warpfuse/core/kit";
import { chooseCut, lastWave } from "../lastWave.ts";
import { plan as planSdpa } from "../plan.ts";
import { TILE } from "../schedule.ts";
import { HEAD_SIZE, type Options, type rules } from "./contract.ts";

type NoKnobs = Record<never, never>;
type JointCall = PlannedCall<typeof rules, Options, NoKnobs>;

// As in native/joint.
const HEADS_PER_BLOCK = 16;
const VALUE_ROWS = HEAD_SIZE + 8;
const CLUSTER = 2;
const WARP_ROWS = 16;

/** Fills a `Heads`. */
function headsOf({ inputs, options: { textTokens = 0, firstQuery, eps } }: JointCall, planner: Planner): Params {
  const { q, k, cos, sin, qNorm, kNorm, textQNorm, textKNorm } = inputs;
  const inFloats = (it: Operand | undefined): Operand | null =>
    it ? planner.alignedRows(planner.cast(it, "float32")) : null;
  return {
    sides: [q, k].map((it) => planner.alignedRows(it)),
    cos: planner.alignedRows(cos),
    sin: planner.alignedRows(sin),
    norms: [[textQNorm, textKNorm].map(inFloats), [qNorm, kNorm].map(inFloats)],
    tokens: k.shape[1],
    queries: q.shape[1],
    textTokens,
    firstQuery,
    eps,
  };
}

function planFloats(call: JointCall, planner: Planner): Program<NoKnobs> {
  const { inputs, results } = call;
  const [q, k] = [inputs.q, inputs.k].map(({ name, shape, dtype }) => planner.scratch(`turned ${name}`, shape, dtype));
  const [batch, tokens, heads] = k.shape;
  const turning: Launch = {
    kernel: `joint.turn.${k.dtype}`,
    grid: [ceilDiv(tokens * heads, HEADS_PER_BLOCK), batch],
    params: { heads: headsOf(call, planner), turned: [q, k], headCount: divisor(heads) },
  };
  const plain = {
    ...call,
    inputs: { q, k, v: inputs.v },
    options: { causal: false, window: {} },
    results: { ...results, lse: planner.scratch("lse", [batch, heads, q.shape[1]], "float32") },
  };
  const { name, launches } = planSdpa(plain as unknown as Parameters<typeof planSdpa>[0], planner);
  const reason =
    call.options.precision === "fp8" ? "8-bit attention needs Hopper" : "sdpa's kernel takes the turned heads";
  return { name, reason, config: {}, launches: [turning, ...launches] };
}

function planCodes(call: JointCall, planner: Planner): Program<NoKnobs> {
  const { q, v } = call.inputs;
  const [batch, queryCount, heads] = q.shape;
  const tileCount = ceilDiv(v.shape[1], TILE);
  const columns = batch * heads;
  const pairs = ceilDiv(queryCount, CLUSTER * TILE);
  const codes = {
    queries: planner.scratch("query codes", [columns, queryCount, HEAD_SIZE], "int8"),
    queryScales: planner.scratch("query scales", [columns, queryCount], "float32"),
    tiles: planner.scratch("key and value codes", [columns, tileCount * (TILE + VALUE_ROWS), HEAD_SIZE], "int8"),
    tileScales: planner.scratch("tile scales", [columns, tileCount, 2], "float32"),
  };
  const preparing = {
    heads: headsOf(call, planner),
    v: planner.alignedRows(v),
    codes,
    scale: Math.LOG2E * HEAD_SIZE ** -0.5,
    means: planner.scratch("key means", [columns, HEAD_SIZE], "float32"),
  };
  const works = columns * pairs;
  const workers = Math.min(columns * pairs, Math.floor(planner.target.smCount / CLUSTER));
  const params = {
    queries: new TensorMap(codes.queries, [1, TILE], true),
    keys: new TensorMap(codes.tiles, [1, TILE], true),
    values: new TensorMap(codes.tiles, [1, VALUE_ROWS], true),
    out: new TensorMap(planner.alignedRows(call.results.out), [1, WARP_ROWS, 1]),
    codes,
    heads,
    queryCount,
    tileCount,
    pairs,
    works,
    dtype: DTYPES.indexOf(q.dtype),
    lastWave: lastWave(chooseCut(works, workers, tileCount), works, CLUSTER, planner),
  };
  const launches: Launch[] = [
    { kernel: `joint.sample.${q.dtype}`, grid: [heads, batch], params: preparing },
    { kernel: `joint.codes.${q.dtype}`, grid: [heads, tileCount, 2 * batch], params: preparing },
    { kernel: "joint.hopper", grid: [workers * CLUSTER], clusterSize: CLUSTER, params },
  ];
  return { name: "8-bit", reason: "INT8 scores, and FP8 probabilities and values", config: {}, launches };
}

export function plan(call: JointCall, planner: Planner): Program<NoKnobs> {
  return (planner.isHopper && call.options.precision === "fp8" ? planCodes : planFloats)(call, planner);
}
