// The plan of native/step/.
import {
  divisor,
  type InputRules,
  itemBytes,
  type Operand,
  type PlannedCall,
  type Planner,
  type Program,
  product,
} from "@warpfuse/core/kit";
import { indicesOf } from "../recurrence/contract.ts";
import { sequencesParams } from "../sequences.ts";
import { type knobs, limitsOf, type StepOptions } from "./contract.ts";
import { STEP_LIMITS } from "./stepLog.ts";

const BLOCKS_PER_SM = 2;
const THREADS = 256;

/** The further threads of a block that projects the gates: `kProjectors` of native/step/step.cu. */
const projectorsOf = (isDense: boolean, { target }: Planner): number =>
  isDense && target.computeCapability[0] < 12 ? 256 : 64;

/** Less leaves DRAM idle, and more is slower too (H100; `warpfuse bench gdnStep`). */
const LOOKAHEAD = 1;

const flatAndAligned = (it: Operand): Operand | false | undefined =>
  it.isContiguous && it.alignment >= 16 && it.reshaped([product(it.shape)]);

/** Of a step, or without tokens of a commit. */
export function plan(
  { inputs, results, options, config }: PlannedCall<InputRules, StepOptions, typeof knobs>,
  planner: Planner,
): Program<typeof knobs> {
  const { q, log, slots, hidden, convWeight, convState } = inputs;
  const [, heads, keys, values] = inputs.state.shape;
  const [batch] = slots.shape;
  const keyHeads = q?.shape[1] ?? heads;
  const { smCount } = planner.target;
  const { lookahead = LOOKAHEAD } = config;
  const vectors = (it: Operand | undefined): Operand | null => (it ? planner.alignedRows(it) : null);
  const fours = (it: Operand | undefined): Operand | null =>
    it ? planner.alignedRows(it, 4 * itemBytes(it.dtype)) : null;

  const state = inputs.state.permute(0, 1, 3, 2);
  const window = convState?.permute(0, 2, 1) ?? null;
  const isFullSize = keys === STEP_LIMITS.headSize && values === STEP_LIMITS.headSize;
  const name = isFullSize && [state, log, window].every((it) => it?.hasAlignedRows() ?? true) ? "dense" : "general";
  const sequences = sequencesParams(indicesOf(inputs), limitsOf(inputs));
  const params = {
    sequences,
    state,
    log,
    heads: divisor(heads),
    headsPerKey: divisor(heads / keyHeads),
    keyHeads,
    keySize: keys,
    valueSize: values,
    q: vectors(q),
    k: vectors(inputs.k),
    v: vectors(inputs.v),
    a: inputs.a ?? null,
    b: inputs.b ?? null,
    aLog: inputs.aLog ?? null,
    dtBias: inputs.dtBias ?? null,
    scale: options.scale ?? keys ** -0.5,
    hidden: vectors(hidden),
    baWeight: vectors(inputs.baWeight),
    depth: hidden?.shape[1] ?? 0,
    window,
    filters: convWeight ? planner.require(convWeight, "contiguous, aligned filters", flatAndAligned) : null,
    filterBias: inputs.convBias ?? null,
    readers: convState ? planner.restoredCounters("readers", batch * keyHeads) : null,
    gate: vectors(inputs.gate),
    normWeight: fours(inputs.normWeight),
    eps: options.eps ?? 1e-6,
    out: fours(results.data),
    scales: results.scale ? planner.alignedRows(results.scale, 4) : null,
    firstWave: (hidden ? 1 : BLOCKS_PER_SM) * smCount,
    ahead: Math.round(lookahead * smCount),
    stateBytes: state.strides[2] === keys ? keys * values * itemBytes(state.dtype) : 0,
  };
  const blocks = sequences.sweepers + batch * heads;
  const launch = {
    kernel: `${q ? "step" : "stepCommit"}.${state.dtype}.${name}`,
    grid: [blocks] as const,
    threads: THREADS + (hidden ? projectorsOf(name === "dense", planner) : 0),
    params,
  };
  return {
    name,
    reason:
      "vectors need heads of 128 x 128, and the state's keys, the log's floats and convState's channels in dense, aligned runs",
    config: { lookahead },
    launches: blocks > 0 ? [launch] : [],
  };
}
