import type { Op, OpMembers } from "../op/Op.ts";
import type { Problem, Tensors } from "../op/OpDefinition.ts";
import type { Device } from "../runtime/Device.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import type { Tolerance } from "./compare.ts";

export interface Arguments {
  readonly inputs: Tensors;
  readonly options?: Readonly<Record<string, unknown>>;
}

/** A part of a large call, small enough for the CPU reference. */
export interface Excerpt extends Arguments {
  /** The parts of the large call's results, or updated inputs, that the small call must reproduce. */
  pick(results: Tensors): Tensors;
  readonly tolerances?: Readonly<Record<string, Tolerance>>;
}

/** How to exercise an operation at a given size. The demo and the benchmark are built on it. */
export interface Workload<P extends Problem = Problem> {
  readonly op: Pick<OpMembers, "name" | "definition">;
  /** What `warpfuse demo` runs: a model's real size on a GPU, a small one on the CPU. */
  readonly demo?: { readonly model: string; readonly cuda: P; readonly cpu: P };
  /** Each problem is also measured with each of these merged in, and the slowest counts. */
  readonly variants?: readonly Partial<P>[];
  /** Random arguments. Runs in a scope. */
  make(device: Device, problem: P, seed: number): Arguments;
  /** Bytes that one call must move. */
  bytes(problem: P): number;
  /** Distinct bytes that one call touches, where it writes some that it read. Default: `bytes`. */
  footprint?(problem: P): number;
  /** Arithmetic operations in one call, where they bound its speed. */
  operations?(problem: P): number;
  /** Runs in a scope, before the call. */
  excerpts(call: Arguments, problem: P): Excerpt[];
}

/** Benchmark shapes with the speed they must reach: the other side's time over ours. */
export interface TargetGroup {
  readonly op: string;
  readonly name: string;
  readonly against: string;
  /** Set where the other side is Warpfuse too: the same shape without this field. */
  readonly without?: string;
  /** Tensor-core work, which both sides time at the card's power limit. */
  readonly sustained?: boolean;
  readonly need: number;
  readonly goal: number;
  readonly shapes: readonly Problem[];
}

/** Calls an operation, and gives its results by name whether it has one or several. */
export function callForResults(op: Workload["op"], { inputs, options }: Arguments): Tensors {
  const returned = (op as Op)(inputs, options) as Tensor | Tensors | undefined;
  return returned && "toBytes" in returned ? { out: returned as Tensor } : { ...(returned as Tensors) };
}
