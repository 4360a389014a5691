// The `quantization_config` of a model's config.json.
import { isDeepStrictEqual } from "node:util";
import { type Checkpoint, formatError, isRecord, type JsonObject, listed, SCALE_BLOCK, show } from "@warpfuse/core/kit";

/** The values that each field may have. `undefined` stands for null too. */
export type Allowed = Readonly<Record<string, readonly unknown[]>>;

/** A `quantization_config`, or one of its groups. */
export interface Quantization {
  readonly fields: JsonObject;
  /** What messages put before a field's name. */
  readonly where: string;
}

/** What a group of compressed-tensors' `config_groups` must say for a format. */
export interface Scheme {
  readonly weights: Allowed;
  readonly input_activations: Allowed;
}

/** By `quant_method`: the fields with few allowed values, and those that are checked elsewhere or change nothing. */
const METHODS = {
  "compressed-tensors": {
    allowed: {},
    others: [
      "config_groups",
      "transform_config",
      "sparsity_config",
      "format",
      "ignore",
      "version",
      "quantization_status",
      "global_compression_ratio",
      "kv_cache_scheme",
    ],
  },
  modelopt: {
    allowed: {
      quant_algo: [
        "NVFP4",
        "W4A16_NVFP4",
        "MXFP4",
        "W4A16_MXFP4",
        "MXFP8",
        "FP8",
        "FP8_PER_CHANNEL_PER_TOKEN",
        "MIXED_PRECISION",
      ],
      has_zero_point: [false, undefined],
      pre_quant_scale: [false, undefined],
    },
    others: [
      "config_groups",
      "quantized_layers",
      "group_size",
      "ignore",
      "exclude_modules",
      "producer",
      "quant_library",
      "kv_cache_scheme",
      "kv_cache_quant_algo",
      "kv_cache_quantized_layers",
      "kv_cache_schema_version",
      "kv_cache_deployment_supported",
    ],
  },
  fp8: {
    allowed: {
      activation_scheme: ["dynamic", "static", undefined],
      weight_block_size: [[SCALE_BLOCK, SCALE_BLOCK], undefined],
      fmt: ["e4m3", undefined],
      // Scales that are powers of two ("ue8m0") are scales like any other.
      scale_fmt: ["float", "ue8m0", undefined],
      expert_dtype: ["fp8", undefined],
    },
    others: [
      "modules_to_not_convert",
      "modules_to_convert",
      "ignored_layers",
      "weight_per_tensor",
      "act_per_tensor",
      "dequantize",
      "kv_cache_scheme",
    ],
  },
};

type Method = keyof typeof METHODS;

export const fieldsOf = (value: unknown): JsonObject => (isRecord(value) ? value : {});

const showValue = (value: unknown): string =>
  Array.isArray(value) && value.length === 2 ? `[${value.map(show).join(", ")}]` : show(value);

export function expectAllowed(where: string, fields: JsonObject, allowed: Allowed): void {
  for (const [name, values] of Object.entries(allowed)) {
    if (values.some((it) => isDeepStrictEqual(it, fields[name] ?? undefined))) continue;
    const choices = listed(values.filter((it) => it !== undefined).map(showValue)) || "null";
    throw formatError(`${where}${name} must be ${choices}, but is ${showValue(fields[name])}`);
  }
}

/** From the value of a config.json, whose `path` begins each message if it is given. */
export function quantizationIn(json: unknown, path?: string): Quantization | undefined {
  const config = fieldsOf(json);
  const found =
    config.quantization_config ?? fieldsOf(config.text_config).quantization_config ?? config.compression_config;
  if (found === undefined || found === null) return undefined;
  // Older versions of ModelOpt name only their algorithm.
  const isUnnamed = isRecord(found) && !found.quant_method && found.quant_algo;
  const fields = isUnnamed ? { ...found, quant_method: "modelopt" } : fieldsOf(found);
  return { fields, where: `${path ? `${path}: ` : ""}quantization_config.` };
}

/** For a layer whose meaning depends on it, so a config.json that cannot be read is an error. */
export function quantizationOf(checkpoint: Checkpoint | undefined): Quantization | undefined {
  if (checkpoint?.config instanceof Error) throw checkpoint.config;
  return quantizationIn(checkpoint?.config, checkpoint?.configPath);
}

/** Transforms at the weights are already in them. Any other turns activations, of float layers too. */
export function refuseOnlineTransforms(checkpoint: Checkpoint | undefined): void {
  const { fields = {}, where } = quantizationIn(checkpoint?.config, checkpoint?.configPath) ?? {};
  const transforms = fieldsOf(fields.transform_config);
  for (const [name, group] of Object.entries(fieldsOf(transforms.config_groups ?? transforms))) {
    for (const use of [fieldsOf(group).apply].flat()) {
      expectAllowed(`${where}transform_config: ${show(name)}: `, fieldsOf(use), {
        location: ["weight_input", "weight_output"],
      });
    }
  }
}

/** Checks that `quant_method` is one of `methods`, and that every other field is known to it. */
export function checkMethod({ fields, where }: Quantization, methods: readonly Method[]): void {
  expectAllowed(where, fields, { quant_method: methods });
  const { allowed, others } = METHODS[fields.quant_method as Method];
  const known = ["quant_method", ...Object.keys(allowed), ...others];
  const unknown = Object.keys(fields).find((name) => !known.includes(name) && fields[name] !== null);
  if (unknown !== undefined) throw formatError(`${where}${show(unknown)} is unknown, and may change the result`);
  expectAllowed(where, fields, allowed);
  expectAllowed(`${where}sparsity_config.`, fieldsOf(fields.sparsity_config), { format: ["dense", undefined] });
}

export function groupsOf({ fields, where }: Quantization): Quantization[] {
  return Object.entries(fieldsOf(fields.config_groups)).map(([name, group]) => ({
    fields: fieldsOf(group),
    where: `${where}config_groups: ${show(name)}: `,
  }));
}

/** Gives the groups whose weights have the scheme's type and size. Each must fit the scheme in all else. */
export function checkGroups(quantization: Quantization, scheme: Scheme): Quantization[] {
  const groups = groupsOf(quantization);
  const alike = groups.filter(({ fields }) => {
    const weights = fieldsOf(fields.weights);
    const isMicroscaled = weights.type === "float" && weights.group_size === 32;
    return !isMicroscaled && ["type", "num_bits"].every((it) => scheme.weights[it].includes(weights[it]));
  });
  for (const { fields, where } of alike.length > 0 ? alike : groups) {
    expectAllowed(`${where}weights.`, fieldsOf(fields.weights), scheme.weights);
    if (isRecord(fields.input_activations))
      expectAllowed(`${where}input_activations.`, fields.input_activations, scheme.input_activations);
    expectAllowed(where, fields, { output_activations: [undefined] });
  }
  return alike.length > 0 ? alike : groups;
}
