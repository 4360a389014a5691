// The plan of native/chunked/.
import { ceilDiv, type InputRules, type PlannedCall, type Planner, type Program } from "@warpfuse/core/kit";
import { type FormOptions, indicesOf, limitsOf } from "../recurrence/contract.ts";
import { planPromptFaults } from "../recurrence/promptFaults.ts";
import { keepingParams, sequencesParams } from "../sequences.ts";

const CHUNK_TOKENS = 64;
const PANEL_COLUMNS = 64;
const PANEL_BYTES = CHUNK_TOKENS * PANEL_COLUMNS * 2;
const RECORD_BYTES = 16 * 1024;
const SOLVE_WARPS = 4;
const SOLVE_SHARED_BYTES = 19 * 1024;

export function plan(
  { inputs, results, options }: PlannedCall<InputRules, Pick<FormOptions, "scale">, Record<never, never>>,
  planner: Planner,
): Program {
  const { a, b, aLog, dtBias, state, slots, keepAfter } = inputs;
  const [q, k, v, out] = [inputs.q, inputs.k, inputs.v, results.out].map((it) => planner.alignedRows(it));
  const [[tokens, keyHeads], [, heads, keys, values], [batch]] = [q.shape, state.shape, slots.shape];
  // Each sequence may end inside a chunk, and so may its part before a kept state.
  const runs = Math.min(tokens, keepAfter ? 2 * batch : batch);
  const capacity = runs + Math.floor((tokens - runs) / CHUNK_TOKENS);
  const sequences = sequencesParams(indicesOf(inputs), limitsOf("prefill", inputs));
  const params = {
    ...{ sequences, keeping: keepingParams(inputs), q, k, v, out, a, b, aLog, dtBias, state },
    records: planner.scratch("records", [capacity, heads, RECORD_BYTES], "uint8"),
    ...{ capacity, heads, keyHeads, keys, values, scale: options.scale ?? keys ** -0.5 },
    faults: planPromptFaults(inputs, planner),
  };

  const paddedKeys = keys > 128 ? 256 : 128;
  const name = planner.isHopper && paddedKeys === 128 ? "hopper" : "portable";
  const launches = [
    {
      kernel: `solve.${v.dtype}`,
      grid: [sequences.sweepers + capacity * keyHeads, ceilDiv(heads / keyHeads, SOLVE_WARPS)] as const,
      sharedBytes: SOLVE_SHARED_BYTES + 2 * ceilDiv(keys, PANEL_COLUMNS) * PANEL_BYTES,
      params,
    },
    {
      kernel: `scan.${name}.${v.dtype}.${paddedKeys}`,
      grid: [batch * heads * ceilDiv(values, PANEL_COLUMNS)] as const,
      params,
    },
  ];
  const reason = "wgmma needs Hopper, and keys of at most 128 values";
  return { name, reason, config: {}, launches: launches.filter(({ grid }) => grid[0] > 0) };
}
