// What gdnPrefill and gdnChunked report, on a GPU and on the CPU.
import type { HostTensor, Operand, Params, Planner } from "@warpfuse/core/kit";
import { expectCommitted, promptFaultsParams } from "../commitGuard.ts";
import { checkPrompts } from "../sequences.ts";
import { type FormInputs, indicesOf, limitsOf } from "./contract.ts";
import { PART_VALUES } from "./draftLog.ts";

/** For each slot, the float that says whether its log's first entry is in use: the one after the decay. */
function inUseMarks<T extends { narrow(dim: number, start: number, length: number): T }>(log: T, keys: number): T {
  const firstEntries = log.narrow(1, 0, 1).narrow(2, 0, 1).narrow(3, 0, 1);
  return firstEntries.narrow(4, keys + PART_VALUES + 1, 1);
}

export function planPromptFaults({ state, draftLog }: FormInputs<Operand>, planner: Planner): Params {
  const [pool, heads, keys] = state.shape;
  const drafted = draftLog && heads > 0 ? inUseMarks(draftLog, keys).reshaped([pool]) : undefined;
  return promptFaultsParams(planner, "gdnCommit", drafted ?? null);
}

export function findPromptFault(inputs: FormInputs<HostTensor>): void {
  const live = checkPrompts(indicesOf(inputs), limitsOf("prefill", inputs));
  const [, heads, keys] = inputs.state.shape;
  if (!inputs.draftLog || heads === 0) return;
  const marks = inUseMarks(inputs.draftLog, keys).read();
  expectCommitted(live, "gdnCommit", (slot) => marks[slot] !== 0);
}
