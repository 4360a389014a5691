// A prefill that follows drafts without a commit would start from a stale state. Only the device knows which slots hold
// drafts, so verification notes here which states may, and a prefill on one of those has its kernel look.
import { Tensor, WarpfuseError } from "@warpfuse/core";
import { ByMemory, type Operand, type Params, type Planner, type Tensors, weakHandle } from "@warpfuse/core/kit";
import type { Sequence } from "./sequences.ts";

type Call = (inputs: Tensors, options?: object, ...surplus: unknown[]) => unknown;

const logsOfStates = new ByMemory<() => Tensor | undefined>();
const draftedWindows = new ByMemory<true>();

/** An operation with the members of `op`, whose calls go through `around`. */
function wrapped<Op>(op: Op, around: (call: Call) => Call): Op {
  const call = op as Call;
  return Object.assign(Object.defineProperty(around(call), "name", { value: call.name }), call) as Op;
}

/** What is no tensor is left for the operation to refuse. */
function knownOf<T>(facts: ByMemory<T>, inputs: Tensors | undefined): T | undefined {
  return inputs?.state instanceof Tensor && !inputs.state.isDisposed ? facts.get(inputs.state) : undefined;
}

function noting<Op>(op: Op, note: (inputs: Tensors) => void): Op {
  return wrapped(op, (call) => (inputs, ...rest) => {
    const out = call(inputs, ...rest);
    note(inputs);
    return out;
  });
}

export const notingLog = <Op>(op: Op): Op => noting(op, ({ state, log }) => logsOfStates.set(state, weakHandle(log)));

export const notingLogAndWindow = <Op>(op: Op): Op =>
  noting(notingLog(op), ({ convState }) => convState && draftedWindows.set(convState, true));

export const notingWindow = <Op>(op: Op): Op => noting(op, ({ state }) => draftedWindows.set(state, true));

/** Gives a prefill of the recurrence its state's log, as the input `draftLog`. */
export function seeingLog<Op>(op: Op): Op {
  return wrapped(op, (call) => (inputs, ...rest) => {
    using draftLog = knownOf(logsOfStates, inputs)?.();
    return call(draftLog ? { ...inputs, draftLog } : inputs, ...rest);
  });
}

/** Gives a prefill of the convolution the option `mayHoldDrafts`. */
export function seeingWindow<Op>(op: Op): Op {
  return wrapped(op, (call) => (inputs, options = {}, ...rest) => {
    const isKnown = knownOf(draftedWindows, inputs) && Object.getPrototypeOf(options ?? 0) === Object.prototype;
    return call(inputs, isKnown ? { ...options, mayHoldDrafts: true } : options, ...rest);
  });
}

const uncommitted = (commit: string): string =>
  `still holds drafts; call ${commit} first, or clear the slot for a new request`;

/** Fills a `PromptFaults`. `drafted`, `[P]`, is not zero for a slot that holds drafts. */
export function promptFaultsParams(planner: Planner, commit: string, drafted: Operand | null): Params {
  return {
    badIndex: planner.faultFlag(
      "a sequence's slot, rows or kept state lie outside their tensors; WARPFUSE_CHECK=1 names it",
    ),
    uncommitted: planner.faultFlag(`a sequence's slot ${uncommitted(commit)}`),
    drafted,
  };
}

/** The CPU's side of the flag `uncommitted`. */
export function expectCommitted(live: readonly Sequence[], commit: string, isDrafted: (slot: number) => boolean): void {
  const stale = live.find(({ slot }) => isDrafted(slot));
  if (stale) throw new WarpfuseError("ERR_INDEX", `slot ${stale.slot} ${uncommitted(commit)}`);
}
