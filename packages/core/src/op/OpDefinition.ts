import type { HostTensor } from "../cpu/HostTensor.ts";
import type { KernelModule } from "../cuda/KernelModule.ts";
import type { Launch } from "../cuda/Launch.ts";
import type { Operand } from "../cuda/Operand.ts";
import type { DType } from "../dtypes/dtype.ts";
import type { Device } from "../runtime/Device.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import type { OptionRules } from "./options.ts";
import type { Planner } from "./Planner.ts";

export interface InputRule {
  readonly dtypes: readonly DType[];
  readonly optional?: boolean;
  /** Updated in place, so it is never copied through scratch. */
  readonly mutable?: boolean;
}

export type InputRules = Readonly<Record<string, InputRule>>;

/** One `T` for each input that `Rules` names. */
export type Inputs<Rules extends InputRules, T> = {
  readonly [Name in keyof Rules]: Rules[Name] extends { optional: true } ? T | undefined : T;
};

export interface TensorSpec {
  readonly dtype: DType;
  readonly shape: readonly number[];
}

export type KnobValue = string | number | boolean;

export interface Knob {
  readonly description: string;
  readonly values: readonly KnobValue[];
}

export type Knobs = Readonly<Record<string, Knob>>;

export type Config<K extends Knobs = Knobs> = { readonly [Name in keyof K]?: K[Name]["values"][number] };

/** What a plan decides. */
export interface Program<K extends Knobs = Knobs> {
  readonly name: string;
  /** Why this program and config, in a sentence. */
  readonly reason: string;
  /** The value of each knob that applies. */
  readonly config: Config<K>;
  readonly launches: readonly Launch[];
}

export interface Call<Rules extends InputRules, Options, T> {
  readonly inputs: Inputs<Rules, T>;
  readonly results: Readonly<Record<string, T>>;
  readonly options: Options;
}

export interface PlannedCall<Rules extends InputRules, Options, K extends Knobs> extends Call<Rules, Options, Operand> {
  /** The knobs that are already decided. */
  readonly config: Config<K>;
  /** The results that start where their `inPlace` input does. */
  readonly inPlace: ReadonlySet<string>;
  readonly constants: Readonly<Record<string, Operand | undefined>>;
}

export type Tensors = Readonly<Record<string, Tensor>>;

/** A call's sizes and switches: a tuned problem, or a benchmark shape of a package's bench/targets.json. */
export type Problem = Readonly<Record<string, string | number | boolean | undefined>>;

/** What the autotuner needs to know about an operation. */
export interface Tuning<Rules extends InputRules = InputRules, Options = object, K extends Knobs = Knobs> {
  /** Raise it when the kernels change so much that earlier measurements mislead. */
  readonly version: number;
  /** The knobs to search. None may change a bit of any result. */
  readonly knobs: readonly (keyof K & string)[];
  /** A JSON file of measured configs for Hopper GPUs: the H100's `rows`, and those of `otherCards` by name. */
  readonly table?: URL;
  /** A row of the table serves sizes that differ from its own by up to this factor, all together. Default: 16. */
  readonly reach?: number;
  /** All that the best config depends on. Calls with equal problems are tuned once. */
  problem(inputs: Inputs<Rules, Operand>, options: Options): Problem;
  /** Synthetic tensors for the inputs that random values will not do for, such as indices and pools. */
  standIns?(device: Device, inputs: Inputs<Rules, Operand>): Tensors;
}

/** The parts that an operation supplies. `defineOp` joins them. */
export interface OpDefinition<Rules extends InputRules = InputRules, Options = object, K extends Knobs = Knobs> {
  readonly name: string;
  readonly inputs: Rules;
  readonly options: OptionRules<Options>;
  readonly knobs: K;
  /** For a result, the input that may already lie in its leading part, with the same strides. */
  readonly inPlace?: Readonly<Record<string, string>>;
  readonly kernels: KernelModule;
  readonly tuning?: Tuning<Rules, Options, K>;
  /** Checks how the inputs fit together, and gives the results' shapes. A lone result is named `out`. */
  check(inputs: Inputs<Rules, TensorSpec>, options: Options): Readonly<Record<string, TensorSpec>>;
  /** A pure function of its arguments. */
  plan(call: PlannedCall<Rules, Options, K>, planner: Planner): Program<K>;
  /** The operation on the CPU, written plainly. Tests compare every other form with it. */
  reference(call: Call<Rules, Options, HostTensor>): void;
  /** A faster form, which calls on the CPU run in place of `reference`. */
  vectorised?(call: Call<Rules, Options, HostTensor>): void;
  /** Tensors that the plan may use besides the inputs. Asked for before the first call of each signature on a GPU. */
  constants?(
    device: Device,
    inputs: Inputs<Rules, TensorSpec>,
    config: Config<K>,
  ): Readonly<Record<string, Tensor>> | undefined;
  /** The CPU's side of `planner.faultFlag`. It runs before each computation, and what it throws fails the next wait. */
  findFault?(inputs: Inputs<Rules, HostTensor>, options: Options): void;
  /** Under `WARPFUSE_CHECK=1`, throws for a bad index. `read` gives an input's values. */
  checkIndices?(
    inputs: Inputs<Rules, TensorSpec>,
    read: (name: keyof Rules & string) => number[],
    options: Options,
  ): void;
}
