import type { DeviceInfo } from "../runtime/Backend.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import type { TensorSketch } from "./checkCall.ts";
import type { Config, Knobs, OpDefinition } from "./OpDefinition.ts";
import type { Plan } from "./planCall.ts";

/** The options that every operation takes. */
export interface CommonOptions<Out, K extends Knobs = Knobs> {
  /** Preallocated results. They may be strided views, but must not overlap an input. */
  readonly out?: Out;
  /** Tuning knobs, obeyed or refused. */
  readonly config?: Config<K>;
}

/** What every operation has besides its call signature. */
export interface OpMembers<Inputs = Readonly<Record<string, Tensor | undefined>>, Options = object> {
  readonly name: string;
  readonly knobs: Knobs;
  readonly definition: OpDefinition;
  /** What the call would run and why, without running it. */
  plan(inputs: Inputs, options?: Options): Plan;
  /** The same for any GPU, present or not. Inputs may be sketches such as `{ shape, dtype }`. */
  planFor(target: DeviceInfo, inputs: { readonly [Name in keyof Inputs]: TensorSketch }, options?: object): Plan;
}

/** An operation whose argument types are not known. Packages give theirs exact signatures. */
export interface Op extends OpMembers {
  (inputs: Readonly<Record<string, Tensor | undefined>>, options?: object): unknown;
}
