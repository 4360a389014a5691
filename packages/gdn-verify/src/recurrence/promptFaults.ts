// What gdnPrefill and gdnChunked report, on a GPU and on the CPU.
import type { HostTensor, Operand, Params, Planner, TensorSpec } from "@warpfuse/core/kit";
import { expectCommitted, promptFaultsParams } from "../commitGuard.ts";
import { checkPrompts } from "../sequences.ts";
import { DRAFTED_AT, isStepLog } from "../step/stepLog.ts";
import { type FormInputs, indicesOf, limitsOf } from "./contract.ts";
import { PART_VALUES } from "./draftLog.ts";

type Sliced<T> = TensorSpec & { narrow(dim: number, start: number, length: number): T };

const commitOf = (log: TensorSpec | undefined): string => (isStepLog(log) ? "gdnStepCommit" : "gdnCommit");

/** For each slot, a float that is zero if its log is empty. In a draft log that is the one after the first decay. */
function inUseMarks<T extends Sliced<T>>(log: T, keys: number): T {
  if (isStepLog(log)) return log.narrow(1, 0, 1).narrow(2, DRAFTED_AT, 1);
  const firstEntries = log.narrow(1, 0, 1).narrow(2, 0, 1).narrow(3, 0, 1);
  return firstEntries.narrow(4, keys + PART_VALUES + 1, 1);
}

export function planPromptFaults({ state, draftLog }: FormInputs<Operand>, planner: Planner): Params {
  const [pool, heads, keys] = state.shape;
  const drafted = draftLog && heads > 0 ? inUseMarks(draftLog, keys).reshaped([pool]) : undefined;
  return promptFaultsParams(planner, commitOf(draftLog), drafted ?? null);
}

export function findPromptFault(inputs: FormInputs<HostTensor>): void {
  const live = checkPrompts(indicesOf(inputs), limitsOf("prefill", inputs));
  const [, heads, keys] = inputs.state.shape;
  if (!inputs.draftLog || heads === 0) return;
  const marks = inUseMarks(inputs.draftLog, keys).read();
  expectCommitted(live, commitOf(inputs.draftLog), (slot) => marks[slot] !== 0);
}
