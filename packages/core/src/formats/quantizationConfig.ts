import { isDeepStrictEqual } from "node:util";
import { isRecord, type JsonObject, listed, show } from "../expectations.ts";
import type { Checkpoint } from "../files/Checkpoint.ts";
import { formatError } from "../files/InputFile.ts";
import { SCALE_BLOCK } from "../quantize/writeFp8Rows.ts";

/** The values that each field may have. `undefined` stands for null too. */
export type Allowed = Readonly<Record<string, readonly unknown[]>>;

/** A `quantization_config`, and how messages name it. */
interface Quantization {
  readonly fields: JsonObject;
  readonly where: string;
}

type SchemeName = "int8" | "fp8";

const BLOCKS = [SCALE_BLOCK, SCALE_BLOCK];
const SYMMETRIC = { num_bits: [8, undefined], symmetric: [true, undefined] };
const [INT8, FP8] = [
  { type: ["int", undefined], ...SYMMETRIC },
  { type: ["float"], ...SYMMETRIC },
];

/** What a group of compressed-tensors' `config_groups` must say for each format. */
const SCHEMES: Readonly<Record<SchemeName, { weights: Allowed; input_activations: Allowed }>> = {
  int8: {
    weights: { ...INT8, strategy: ["channel", "tensor", undefined] },
    input_activations: { ...INT8, dynamic: [true], strategy: ["token", "tensor", undefined] },
  },
  fp8: {
    weights: { ...FP8, strategy: ["channel", "tensor", "block", undefined], block_structure: [BLOCKS, undefined] },
    input_activations: { ...FP8, strategy: ["token", "tensor", "group", undefined] },
  },
};

/** The fields of `quant_method: "fp8"`. Scales that are powers of two ("ue8m0") are scales like any other. */
const FP8_METHOD: Allowed = {
  activation_scheme: ["dynamic", "static", undefined],
  weight_block_size: [BLOCKS, undefined],
  fmt: ["e4m3", undefined],
  scale_fmt: ["float", "ue8m0", undefined],
  expert_dtype: ["fp8", undefined],
};

/** By method: the fields that are checked, that repeat what the tensors tell, or that concern no linear layer. */
const KNOWN: Readonly<Record<string, readonly string[]>> = {
  "compressed-tensors": [
    ...["config_groups", "transform_config", "sparsity_config"],
    ...["format", "ignore", "version", "quantization_status", "global_compression_ratio", "kv_cache_scheme"],
  ],
  fp8: [
    ...Object.keys(FP8_METHOD),
    ...["modules_to_not_convert", "modules_to_convert", "ignored_layers", "weight_per_tensor", "act_per_tensor"],
    ...["dequantize", "kv_cache_scheme"],
  ],
};

const fieldsOf = (value: unknown): JsonObject => (isRecord(value) ? value : {});

const showValue = (value: unknown): string =>
  Array.isArray(value) && value.length === 2 ? `[${value.map(show).join(", ")}]` : show(value);

export function expectAllowed(where: string, fields: JsonObject, allowed: Allowed): void {
  for (const [name, values] of Object.entries(allowed)) {
    if (values.some((it) => isDeepStrictEqual(it, fields[name] ?? undefined))) continue;
    const choices = listed(values.filter((it) => it !== undefined).map(showValue)) || "null";
    throw formatError(`${where}${name} must be ${choices}, but is ${showValue(fields[name])}`);
  }
}

function quantizationIn(json: unknown, source: string): Quantization | undefined {
  const config = fieldsOf(json);
  const found =
    config.quantization_config ?? fieldsOf(config.text_config).quantization_config ?? config.compression_config;
  if (found === undefined || found === null) return undefined;
  return { fields: fieldsOf(found), where: `${source}quantization_config.` };
}

const quantizationOf = (checkpoint?: Checkpoint) => quantizationIn(checkpoint?.config, `${checkpoint?.configPath}: `);

/** Transforms at the weights are already in them. Any other turns activations, of float layers too. */
export function refuseOnlineTransforms(checkpoint?: Checkpoint): void {
  const { fields = {}, where } = quantizationOf(checkpoint) ?? {};
  const transforms = fieldsOf(fields.transform_config);
  for (const [name, group] of Object.entries(fieldsOf(transforms.config_groups ?? transforms))) {
    for (const use of [fieldsOf(group).apply].flat()) {
      expectAllowed(`${where}transform_config: ${show(name)}: `, fieldsOf(use), {
        location: ["weight_input", "weight_output"],
      });
    }
  }
}

function groupsOf({ config_groups }: JsonObject): (readonly [string, JsonObject])[] {
  return Object.entries(fieldsOf(config_groups)).map(([name, it]) => [name, fieldsOf(it)]);
}

/** Every group that may be that of a layer in this format must fit it. */
function checkScheme({ fields, where }: Quantization, format: SchemeName): { weightOnly: boolean } {
  expectAllowed(where, fields, { quant_method: format === "fp8" ? Object.keys(KNOWN) : ["compressed-tensors"] });
  const known = ["quant_method", ...KNOWN[fields.quant_method as string]];
  const unknown = Object.keys(fields).find((name) => !known.includes(name) && fields[name] !== null);
  if (unknown !== undefined) throw formatError(`${where}${show(unknown)} is unknown, and may change the result`);
  if (fields.quant_method === "fp8") expectAllowed(where, fields, FP8_METHOD);
  expectAllowed(`${where}sparsity_config.`, fieldsOf(fields.sparsity_config), { format: ["dense", undefined] });

  const [scheme, groups] = [SCHEMES[format], groupsOf(fields)];
  const alike = groups.filter(([, { weights }]) =>
    ["type", "num_bits"].every((it) => scheme.weights[it].includes(fieldsOf(weights)[it])),
  );
  for (const [name, group] of alike.length > 0 ? alike : groups) {
    const inGroup = `${where}config_groups: ${show(name)}: `;
    expectAllowed(`${inGroup}weights.`, fieldsOf(group.weights), scheme.weights);
    if (isRecord(group.input_activations))
      expectAllowed(`${inGroup}input_activations.`, group.input_activations, scheme.input_activations);
    else if (format === "int8")
      throw formatError(`${inGroup}input_activations is not set, and weight-only INT8 is not supported`);
    expectAllowed(inGroup, group, { output_activations: [undefined] });
  }
  return { weightOnly: alike.some(([, group]) => !isRecord(group.input_activations)) };
}

/** For a quantised layer that nothing else describes: what config.json says of it, if it speaks of quantisation. */
export function readScheme(
  checkpoint: Checkpoint | undefined,
  format: SchemeName,
): { weightOnly: boolean } | undefined {
  if (checkpoint?.config instanceof Error) throw checkpoint.config;
  const quantization = quantizationOf(checkpoint);
  return quantization && checkScheme(quantization, format);
}

/** Whether the value of a config.json has a `quantization_config`, of whatever kind. */
export function declaresQuantization(config: unknown): boolean {
  return quantizationIn(config, "") !== undefined;
}

/** The format that the value of a config.json promises. One that would not load is refused. */
export function declaredFormat(config: unknown): SchemeName | undefined {
  const quantization = quantizationIn(config, "");
  if (!quantization) return undefined;
  const isInt = groupsOf(quantization.fields).some(([, { weights }]) => fieldsOf(weights).type !== "float");
  const format = isInt ? "int8" : "fp8";
  checkScheme(quantization, format);
  return format;
}
