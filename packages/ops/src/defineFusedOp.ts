import { type CommonOptions, defineOp, type OpMembers, type Results, type Tensor } from "@warpfuse/core";
import {
  type Call,
  expectDims,
  expectSameDType,
  type HostTensor,
  type InputRules,
  type Inputs,
  type OptionRules,
  product,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { expectEights, type HalfDType } from "./floats.ts";
import { kernels } from "./kernels.ts";
import {
  type Formatted,
  formatRules,
  formattedSpecs,
  type OutputFormat,
  scalesRows,
  writeFormatted,
} from "./outputFormat.ts";
import { fusedKnobs, mostColumnsOf, planFusedRows, type RowKernel } from "./planFusedRows.ts";

export type FusedOptions<Out = Formatted> = OutputFormat & CommonOptions<Partial<Out>, typeof fusedKnobs>;

/** An operation on the 16-bit activations named `Names`, and on `More`, whose result takes any output format. */
export interface FusedOp<Names extends string, More = object, Options = object>
  extends OpMembers<Record<Names, Tensor<HalfDType>> & More, FusedOptions & Options> {
  <D extends HalfDType, Q extends OutputFormat["quantize"] = undefined>(
    inputs: Readonly<Record<Names, Tensor<D>>> & More,
    options?: FusedOptions & Options & { readonly quantize?: Q },
  ): Results<Formatted<D, Q>>;
}

interface FusedParts<Rules extends InputRules, Options> extends RowKernel {
  /** The operands, and perhaps a `weight` as long as their last axis. */
  readonly inputs: Rules;
  readonly axes: readonly string[];
  readonly options: OptionRules<Options>;
  readonly inPlace?: Readonly<Record<string, string>>;
  /** Further checks. Gives any results besides the formatted one. */
  check?(inputs: Inputs<Rules, TensorSpec>, options: Options): Record<string, TensorSpec>;
  /** The CPU reference: every value of the result, before it is formatted. */
  compute(call: Call<Rules, Options, HostTensor>): Float64Array;
}

/** Makes an operation of a functor in native/fused_rows.cu and its formula. */
export function defineFusedOp<const Rules extends InputRules, Options extends object, Typed>(
  typedParts: FusedParts<Rules, Options>,
): Typed {
  const parts = typedParts as unknown as FusedParts<InputRules, object>;
  const {
    operands: [xName, yName = ""],
    sharesY,
    weightName = "weight",
  } = parts;
  return defineOp<InputRules, OutputFormat, typeof fusedKnobs, Typed>({
    name: parts.name,
    inputs: parts.inputs,
    options: { ...parts.options, ...formatRules },
    knobs: fusedKnobs,
    inPlace: parts.inPlace ?? {},
    kernels,

    check(inputs, format) {
      const { [xName]: x, [yName]: y, [weightName]: weight } = inputs;
      expectSameDType({ [xName]: x, [yName]: y });
      expectDims(xName, x, parts.axes);
      expectEights(xName, x);
      expectDims(yName, y, x.shape.slice(sharesY ? -1 : 0));
      expectDims(weightName, weight, x.shape.slice(-1));
      const columns = product(x.shape.slice(1));
      if (columns === 0) throw shapeError(`${xName} must have at least one head`);
      if (columns > mostColumnsOf(parts) && (parts.sumsRow || scalesRows(format))) {
        throw shapeError(`a row of ${xName} must hold at most ${mostColumnsOf(parts)} values, but holds ${columns}`);
      }
      return { ...formattedSpecs(x.dtype, [x.shape[0], columns], format), ...parts.check?.(inputs, format) };
    },

    plan: (call, planner) => planFusedRows(parts, call, planner),
    reference: (call) => writeFormatted(parts.compute(call), call.results, call.options),
  });
}
