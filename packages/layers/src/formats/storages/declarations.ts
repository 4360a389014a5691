// What a `quantization_config` says of four-bit and microscaled layers. The tensors decide each layer's format, because
// published lists of layers are unreliable. The config serves to refuse a checkpoint before its download.
import { WarpfuseError } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { type Allowed, checkMethod, expectAllowed, fieldsOf, groupsOf, type Quantization } from "#checkpoint-kit";

const ADVICE =
  'try the float model with quantize: "int4", or a four-bit GPTQ, AWQ or NVFP4 checkpoint such as ' +
  "Qwen/Qwen3.5-27B-GPTQ-Int4";

/** The error for a layout that no format covers. */
export const notCovered = (problem: string): WarpfuseError => formatError(`${problem}; ${ADVICE}`);

/** Runs a check of a config, whose refusal then names a checkpoint to try. */
export function withAdvice<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof WarpfuseError && !error.message.endsWith(ADVICE) ? notCovered(error.message) : error;
  }
}

/** A config that mixes formats, as one config for each: by ModelOpt's algorithms, or by compressed-tensors' groups. */
export function schemesOf({ fields, where }: Quantization): Quantization[] {
  const { config_groups, quantized_layers, ...shared } = fields;
  const layers = Object.values(fieldsOf(quantized_layers));
  const algorithms = new Set(layers.length > 0 ? layers.map((it) => fieldsOf(it).quant_algo) : [fields.quant_algo]);
  const groups = Object.entries(fieldsOf(config_groups));
  const parts =
    fields.quant_method === "modelopt" && (layers.length > 0 || fields.quant_algo !== "MIXED_PRECISION")
      ? [...algorithms].map((quant_algo) => ({ quant_algo }))
      : groups.map(([name, group]) => ({ config_groups: { [name]: group } }));
  return parts.length > 0 ? parts.map((it) => ({ fields: { ...shared, ...it }, where })) : [{ fields, where }];
}

/**
 * Checks a group of compressed-tensors' kind against its `format` and what its `weights` may be. Quantised inputs are
 * accepted and left in 16 bits, which is closer to the float model.
 */
export function checkGroup(scheme: Quantization, group: Quantization, format: string, weights: Allowed): void {
  checkMethod(scheme, ["compressed-tensors", "modelopt"]);
  const { fields, where } = group.fields.format ? group : scheme;
  if (fields.format !== "mixed-precision") expectAllowed(where, fields, { format: [format, undefined] });
  expectAllowed(`${group.where}weights.`, fieldsOf(group.fields.weights), weights);
  expectAllowed(group.where, group.fields, { output_activations: [undefined] });
}

export interface ScaledFloats {
  readonly bits: number;
  readonly group: number;
  /** compressed-tensors' name. */
  readonly format: string;
  /** ModelOpt's names. */
  readonly algorithms: readonly unknown[];
}

/** Whether one of `schemesOf` promises small floats with a scale for each group. */
export function declaresFloats(scheme: Quantization, { bits, group, format, algorithms }: ScaledFloats): boolean {
  if (algorithms.includes(scheme.fields.quant_algo)) {
    checkMethod(scheme, ["modelopt"]);
    return true;
  }
  const [own] = groupsOf(scheme);
  const { type, num_bits, group_size } = fieldsOf(own?.fields.weights);
  if (type !== "float" || num_bits !== bits || group_size !== group) return false;
  checkGroup(scheme, own, format, { symmetric: [true, undefined], strategy: ["group", "tensor_group", undefined] });
  return true;
}
