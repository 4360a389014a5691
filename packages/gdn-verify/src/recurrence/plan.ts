import type { Config } from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  type InputRules,
  itemBytes,
  type Operand,
  type Params,
  type PlannedCall,
  type Planner,
  type Program,
  product,
} from "@warpfuse/core/kit";
import { sequencesParams } from "../sequences.ts";
import { type Form, type FormOptions, indicesOf, knobs, limitsOf } from "./contract.ts";
import { PART_VALUES, stepsOf, TAIL_FLOATS } from "./draftLog.ts";
import { planPromptFaults } from "./promptFaults.ts";

type Tiling = Required<Pick<Config<typeof knobs>, "valueTile" | "warps">>;

const MOST_BLOCK_VALUES = 128;

/** Narrow tiles fit half as many again, but a first wave that long was 3% slower at batch 16 (H100; `warpfuse tune`). */
const RESIDENT_WARPS = 16;

/** Leaves room for the tokens in the portable path's 99 KiB. */
const MOST_GATHER_BYTES = 72 * 1024;

/** With fewer warps than this for each SM, latency decides, and narrower tiles give more (H100; `warpfuse tune`). */
const FEW_WARPS_PER_SM = 8;

export type Order = "values-fastest" | "keys-fastest" | "strided";

/** How the kernel reaches the state, which is never copied. */
export function orderOf(state: Operand): Order {
  const fourElements = 4 * itemBytes(state.dtype);
  if (state.hasAlignedRows(fourElements)) return "values-fastest";
  return state.permute(0, 1, 3, 2).hasAlignedRows(fourElements) ? "keys-fastest" : "strided";
}

/** Every tiling that the form can run, the nearest to `liked` first. */
function tilings(form: Form, widest: number, liked: Tiling): Tiling[] {
  const all = knobs.valueTile.values.flatMap((valueTile) => knobs.warps.values.map((warps) => ({ valueTile, warps })));
  const hasLog = form === "deferred" || form === "commit";
  const fits = ({ valueTile, warps }: Tiling): boolean =>
    valueTile <= widest && (hasLog ? valueTile * warps === PART_VALUES : valueTile * warps <= MOST_BLOCK_VALUES);
  const distance = (it: Tiling): number =>
    Object.entries(it).reduce(
      (sum, [name, value]) => sum + Math.abs(Math.log2(value / liked[name as keyof Tiling])),
      0,
    );
  return all.filter(fits).sort((a, b) => distance(a) - distance(b));
}

/** The sizes of `Token` and `Entry`, for each of `width` tokens. A prefill's shared memory is static. */
function sharedBytesOf(form: Form, paddedKeys: number, width: number, logSteps: number): number {
  const [token, entry] = [2 * paddedKeys + MOST_BLOCK_VALUES + 4, paddedKeys + PART_VALUES + TAIL_FLOATS];
  return form === "prefill" ? 0 : 4 * width * (form === "verify" ? token : token + logSteps * entry);
}

/** Fills a `Prefetch`, but for its distances. */
function sharesOf(state: Operand, log: Operand | null, blocksPerHead: number): Params {
  const denseBytes = (part: Operand, leading: number): number => {
    const inner = [0, 1, 2]
      .slice(0, leading)
      .reduce((it, axis) => it.narrow(axis, 0, Math.min(it.shape[axis], 1)), part);
    return inner.isContiguous && part.hasAlignedRows() ? product(part.shape.slice(leading)) * itemBytes(part.dtype) : 0;
  };
  const headBytes = denseBytes(state, 2) || denseBytes(state.permute(0, 1, 3, 2), 2);
  const stateBytes = 16 * Math.floor(headBytes / blocksPerHead / 16);
  return { stateBytes, logBytes: log ? denseBytes(log, 3) : 0, itemBytes: itemBytes(state.dtype) };
}

export function plan(
  form: Form,
  { inputs, results, options, config }: PlannedCall<InputRules, FormOptions, typeof knobs>,
  planner: Planner,
): Program<typeof knobs> {
  const { q, k, v, a = null, b = null, aLog = null, dtBias = null, state, slots, log = null } = inputs;
  const [[, heads, keys, values], [batch]] = [state.shape, slots.shape];
  const order = form === "prefill" ? "strided" : orderOf(state);
  const paddedKeys = keys > 128 || (order === "strided" && form !== "prefill") ? 256 : 128;
  const widest = paddedKeys === 128 && (form === "verify" || form === "deferred") ? 16 : 8;

  const isSmall = (batch * heads * values) / 16 < FEW_WARPS_PER_SM * planner.target.smCount;
  const choices = tilings(form, widest, { valueTile: isSmall ? 8 : 16, warps: 4 });
  const isAsked = ({ valueTile, warps }: Tiling): boolean =>
    (config.valueTile ?? valueTile) === valueTile && (config.warps ?? warps) === warps;
  const tiling = choices.find(isAsked) ?? choices[0];
  const blockValues = tiling.valueTile * tiling.warps;
  const blocksPerHead = ceilDiv(values, blockValues);

  const { smCount } = planner.target;
  const { lookahead = isSmall ? 0 : 2, early = isSmall || form === "deferred" } = config;
  const distances = {
    firstWave: (smCount * RESIDENT_WARPS) / tiling.warps,
    ahead: lookahead * smCount,
    isEarly: early,
  };
  const prefetch = { ...distances, ...sharesOf(state, log, blocksPerHead) };

  // A buffer with its padding; two if there is a store for each token.
  const gatherBytes = (log ? 1 : 2) * keys * (blockValues + tiling.valueTile / 4) * itemBytes(state.dtype);
  const rows = order === "keys-fastest" ? state.permute(0, 1, 3, 2) : state;
  const canGather =
    widest > 8 &&
    keys === 128 &&
    values % blockValues === 0 &&
    rows.hasAlignedRows() &&
    gatherBytes <= MOST_GATHER_BYTES;
  const gather = canGather && (config.gather ?? (!isSmall && order === "values-fastest"));

  const [limits, logSteps] = [limitsOf(form, inputs, options), log ? stepsOf(log.shape, keys) : 1];
  const sequences = sequencesParams(indicesOf(inputs), limits);
  const vectors = (operand: Operand | undefined): Operand | null => (operand ? planner.alignedRows(operand, 8) : null);
  const params = {
    ...{ q: vectors(q), k: vectors(k), v: vectors(v), out: vectors(results.out) },
    ...{ sequences, a, b, aLog, dtBias, state, log, logSteps, keys, values, blockValues, prefetch },
    isLogDense: log !== null && keys === paddedKeys && log.isContiguous && log.hasAlignedRows(),
    heads: divisor(heads),
    blocksPerHead: divisor(blocksPerHead),
    headsPerKey: divisor(q ? heads / q.shape[1] : 1),
    scale: options.scale ?? keys ** -0.5,
    faults: form === "prefill" ? planPromptFaults(inputs, planner) : null,
  };
  const blocks = sequences.sweepers + batch * heads * blocksPerHead;
  const launch = {
    kernel: `${form}.${state.dtype}.${order}.${paddedKeys}x${tiling.valueTile}${gather ? ".gathered" : ""}`,
    grid: [blocks] as const,
    threads: 32 * tiling.warps,
    sharedBytes: sharedBytesOf(form, paddedKeys, limits.width, logSteps) + (gather ? gatherBytes : 0),
    params,
  };
  const most = log ? `exactly ${PART_VALUES}` : `at most ${MOST_BLOCK_VALUES}`;
  const reason = `the state is read as ${order}; a warp holds at most ${widest} values, and a block takes ${most}`;
  const name = inputs.cuSeqlens ? "variable-length" : "fixed-width";
  return {
    name,
    reason,
    config: { ...tiling, ...(form !== "prefill" && { lookahead, early, gather }) },
    launches: blocks > 0 ? [launch] : [],
  };
}
