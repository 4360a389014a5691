import type { Operand } from "../cuda/Operand.ts";
import type { Problem, Tensors } from "../measure/Workload.ts";
import type { InputRules, Inputs, Knobs } from "../op/OpDefinition.ts";
import type { Device } from "../runtime/Device.ts";

/** What the autotuner needs to know about an operation. */
export interface Tuning<Rules extends InputRules = InputRules, Options = object, K extends Knobs = Knobs> {
  /** Raise it when the kernels change so much that earlier measurements mislead. */
  readonly version: number;
  /** The knobs to search. None may change a bit of any result. */
  readonly knobs: readonly (keyof K & string)[];
  /** A file that `warpfuse tune --json` wrote on an H100. It serves every Hopper GPU. */
  readonly table?: URL;
  /** A row of the table serves sizes that differ from its own by up to this factor, all together. Default: 16. */
  readonly reach?: number;
  /** All that the best config depends on. Calls with equal problems are tuned once. */
  problem(inputs: Inputs<Rules, Operand>, options: Options): Problem;
  /** Synthetic tensors for the inputs that random values will not do for, such as indices and pools. */
  standIns?(device: Device, inputs: Inputs<Rules, Operand>): Tensors;
}
