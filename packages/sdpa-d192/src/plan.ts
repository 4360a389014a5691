import {
  ceilDiv,
  itemBytes,
  type Launch,
  type Operand,
  type Params,
  type PlannedCall,
  type Planner,
  type Program,
  TensorMap,
  type Tuning,
} from "@warpfuse/core/kit";
import { isMasked, type knobs, type Options, reachOf, type rules, VALUE_SIZE } from "./contract.ts";
import { type Prepared, tileCount, transposed, widened } from "./fp8.ts";
import { type Cut, chooseCut, lastWave } from "./lastWave.ts";
import { batched, mergeLaunch } from "./merge.ts";
import { chooseScheduler, chooseSplits, groupOf, TILE } from "./schedule.ts";

type SdpaCall = PlannedCall<typeof rules, Options, typeof knobs>;

/** Beyond any length, and far enough from 2^31 that sums with lengths fit. */
const NO_BOUND = 2 ** 29;

/** As in hopper_stages.cuh: 16-bit heads of 128 leave room for this many keys in a tile. */
const WIDE_KEY_TILE = 160;

interface Operands {
  readonly q: Operand;
  readonly k: Operand;
  /** The key's columns from 128 on; for a 128-wide head, never read. */
  readonly kTail: Operand;
  readonly v: Operand;
  readonly launches: readonly Launch[];
}

function sequencesOf({ inputs }: SdpaCall): Record<"queries" | "keys", Params & { rows: number }> {
  const { q, k, seqlensQ = null, seqlensKv = null, cuSeqlensQ = null, cuSeqlensKv = cuSeqlensQ } = inputs;
  const count = cuSeqlensQ ? cuSeqlensQ.shape[0] - 1 : 0;
  return {
    queries: { lengths: seqlensQ, bounds: cuSeqlensQ, rows: q.shape.at(-3) as number, count },
    keys: { lengths: seqlensKv, bounds: cuSeqlensKv, rows: k.shape.at(-3) as number, count },
  };
}

function tilesOf({ inputs: { cuSeqlensQ } }: SdpaCall, rows: number): number {
  return tileCount(rows, cuSeqlensQ && cuSeqlensQ.shape[0] - 1);
}

/** The operands as the attention kernel reads them, with four axes each. */
function prepareOperands(call: SdpaCall, isHopper: boolean, planner: Planner): Operands {
  const { inputs } = call;
  const isBlockScaled = inputs.qScale?.dtype === "float8_e8m0fnu";
  const widens = inputs.qScale && (isBlockScaled || !isHopper);
  const prepare = (input: Operand, scale?: Operand): Prepared => {
    const operand = batched(planner.alignedRows(input), 4);
    return widens ? widened(operand, isBlockScaled ? scale : undefined, planner) : { operand, launches: [] };
  };
  const q = prepare(inputs.q, inputs.qScale);
  const k = prepare(inputs.k, inputs.kScale);
  const plainV = prepare(inputs.v, inputs.vScale);
  const { keys } = sequencesOf(call);
  const v = inputs.qScale && !widens ? transposed(plainV.operand, keys, tilesOf(call, keys.rows), planner) : plainV;
  const rope = inputs.kRope && prepare(inputs.kRope);
  const kTail = rope?.operand ?? (k.operand.shape[3] > 128 ? k.operand.narrow(3, 128, 64) : k.operand);
  return {
    q: q.operand,
    k: k.operand,
    kTail,
    v: v.operand,
    launches: [q, k, v, rope].flatMap((it) => it?.launches ?? []),
  };
}

/** Fills a `Problem`, but for its order and its results. */
function problemOf(call: SdpaCall, { q, k }: Operands, splits: number): Params {
  const { inputs, options } = call;
  const { left, right } = reachOf(options);
  const perTensor = (scale: Operand | undefined): Operand | null => (scale?.dtype === "float32" ? scale : null);
  return {
    ...sequencesOf(call),
    qScale: perTensor(inputs.qScale),
    kScale: perTensor(inputs.kScale),
    vScale: perTensor(inputs.vScale),
    left: Math.min(left, NO_BOUND),
    right: Math.min(right, NO_BOUND),
    isBottomRight: options.align === "bottom-right",
    batch: q.shape[0],
    heads: q.shape[2],
    headsPerKey: q.shape[2] / k.shape[2],
    splits,
    sinks: inputs.sinks ?? null,
    scale: (options.scale ?? q.shape[3] ** -0.5) * Math.LOG2E,
  };
}

/** Where the attention kernel writes, and the launch that joins its splits. */
function resultsOf(
  { results }: SdpaCall,
  splits: number,
  planner: Planner,
): { out: Operand; lse: Operand; launches: Launch[] } {
  const final = { out: batched(planner.alignedRows(results.out), 4), lse: batched(results.lse, 3) };
  if (splits === 1) return { ...final, launches: [] };
  const [out, lse] = [final.out, final.lse].map(({ name, shape }) =>
    planner.scratch(`${name} of each split`, shape.with(0, splits * shape[0]), "float32"),
  );
  return { out, lse, launches: [mergeLaunch([{ out, lse, parts: splits }, null], final)] };
}

/**
 * The cut of a long call's last wave. It changes low bits, which `cluster` must not, so it is chosen for pairs of row
 * tiles, and single ones are cut from the same place on.
 */
function cutOf(columns: number, rowTiles: number, keyTiles: number, cluster: number, { target }: Planner): Cut {
  const pairs = ceilDiv(rowTiles, 2);
  const { wholeWorks, pieces } = chooseCut(columns * pairs, Math.floor(target.smCount / 2), keyTiles);
  const singles = Math.floor(wholeWorks / pairs) * rowTiles + 2 * (wholeWorks % pairs);
  return { wholeWorks: cluster === 2 ? wholeWorks : singles, pieces };
}

export function plan(call: SdpaCall, planner: Planner): Program<typeof knobs> {
  const { inputs, options, config } = call;
  const { target } = planner;
  const keyRows = inputs.k.shape.at(-3) as number;
  // TMA cannot describe an empty tensor.
  const isHopper = planner.isHopper && keyRows > 0;
  const operands = prepareOperands(call, isHopper, planner);
  const { q, k, kTail, v } = operands;
  const [batch, rows, heads, size] = q.shape;
  const { left, right } = reachOf(options);

  const hasLengths = Boolean(inputs.seqlensQ ?? inputs.seqlensKv ?? inputs.cuSeqlensQ);
  const isUneven = isMasked(options) || hasLengths;
  const rowTiles = tilesOf(call, rows);
  const sequences = Math.max((inputs.cuSeqlensQ?.shape[0] ?? 2) - 1, 1);
  const likelyTiles = batch * heads * Math.max(ceilDiv(rows, TILE), sequences);
  const { splits = chooseSplits(likelyTiles, Math.min(keyRows / sequences, left + right + TILE), target) } = config;
  const isLong = likelyTiles > 4 * target.smCount && rowTiles >= 32;
  // Sharing K and V saves power, which counts in long calls, and in causal ones of a few waves whose pairs are nearly
  // all whole. A window would cost a pair a tile (H100; `config.cluster` set to each value).
  const isEven = rowTiles % 2 === 0 || rowTiles >= 32;
  const likesPairs = isMasked(options) ? left === Infinity && isEven && likelyTiles > 3 * target.smCount : isLong;
  // Under a mask a pair would split its keys at other places, which would change low bits.
  const mayPair = isHopper && !hasLengths && (splits === 1 || !isUneven);
  const cluster = mayPair ? (config.cluster ?? (likesPairs ? 2 : 1)) : 1;
  const columns = {
    count: batch * splits * heads,
    headsPerKey: heads / k.shape[2],
    bytes: (keyRows / sequences / splits) * (size + VALUE_SIZE) * itemBytes(q.dtype),
  };
  const [liked, why] = chooseScheduler(isUneven, rowTiles, columns, target);
  const { scheduler = liked } = config;
  const order = {
    columns: columns.count,
    rowTiles: ceilDiv(rowTiles, cluster),
    // Where all row tiles are equally long, every scheduler goes head by head.
    group: isUneven ? groupOf(scheduler, columns, target) : 1,
    // With a bound on the right, later rows see more.
    isReversed: scheduler !== "natural" && Number.isFinite(right),
  };

  const { launches: merging, ...results } = resultsOf(call, splits, planner);
  const shared = {
    problem: { ...problemOf(call, operands, splits), ...results, order },
    isTailShared: Boolean(inputs.kRope),
  };
  const tiles = order.columns * order.rowTiles;
  const workers = Math.min(tiles, Math.floor(target.smCount / cluster));
  const tileKeys = size === VALUE_SIZE && itemBytes(q.dtype) === 2 ? WIDE_KEY_TILE : TILE;
  const mayCut = isHopper && isLong && !isUneven && config.splits === undefined;
  const cut = cutOf(columns.count, rowTiles, mayCut ? ceilDiv(keyRows, tileKeys) : 0, cluster, planner);
  const mapOf = (operand: Operand): TensorMap => new TensorMap(operand, [1, tileKeys / cluster, 1]);
  const attention: Launch = isHopper
    ? {
        kernel: `hopper.${q.dtype}.${size}`,
        grid: [workers * cluster],
        clusterSize: cluster,
        params: {
          ...shared,
          q: new TensorMap(q, [1, TILE / 2, 1]),
          k: mapOf(k),
          kTail: mapOf(kTail),
          v: mapOf(v),
          clusterSize: cluster,
          lastWave: lastWave(cut, tiles, cluster, planner),
          nextTile: isUneven && tiles > workers ? planner.restoredCounters("next tile", 1) : null,
        },
      }
    : { kernel: `portable.${q.dtype}.${size}`, grid: [tiles], params: { ...shared, q, k, kTail, v } };
  return {
    name: isHopper ? "hopper" : "portable",
    reason: splits > 1 ? `${why}; ${likelyTiles} row tiles are each split ${splits} ways` : why,
    config: { scheduler, cluster, ...(cut.pieces === 1 && { splits }) },
    launches: [...operands.launches, attention, ...merging],
  };
}

export const tuning: Tuning<typeof rules, Options, typeof knobs> = {
  version: 1,
  knobs: ["scheduler", "cluster"],

  problem({ q, k, qScale, seqlensQ, seqlensKv, cuSeqlensQ }, options) {
    const [[batch, sq, h, d], [, skv, hkv]] = [q, k].map((it) => batched(it, 4).shape);
    const { left, right } = reachOf(options);
    const lengths = cuSeqlensQ ? `${cuSeqlensQ.shape[0] - 1} packed` : seqlensQ || seqlensKv ? "run-time" : "full";
    return {
      dtype: q.dtype,
      scales: qScale?.dtype ?? "none",
      batch,
      sq,
      skv,
      h,
      hkv,
      d,
      lengths,
      mask: `${left} ${right} ${options.align ?? "top-left"}`,
    };
  },

  /** The real lengths are on the GPU, so tuning assumes sequences that fill the tensors equally. */
  standIns(device, { q, k, cuSeqlensQ, qScale }) {
    const count = cuSeqlensQ ? cuSeqlensQ.shape[0] - 1 : q.shape[0];
    const sides = Object.entries({ Q: q, Kv: k }).flatMap(([side, { shape }]) => {
      const bounds = Array.from({ length: count + 1 }, (_, n) => Math.floor((n * shape[0]) / Math.max(count, 1)));
      return [
        [`seqlens${side}`, device.empty([count], "int32").fill(shape[1])],
        [`cuSeqlens${side}`, device.tensor(bounds, [count + 1], "int32")],
      ];
    });
    const ones =
      qScale?.dtype === "float32"
        ? ["qScale", "kScale", "vScale"].map((name) => [name, device.tensor([1], [1], "float32")])
        : [];
    return Object.fromEntries([...sides, ...ones]);
  },
};
