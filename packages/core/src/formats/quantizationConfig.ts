import { isRecord, listed, show } from "../expectations.ts";
import type { Checkpoint } from "../files/Checkpoint.ts";
import { formatError } from "../files/InputFile.ts";

type Fields = Readonly<Record<string, unknown>>;

/** The values that each field may have. `undefined` stands for null too. */
export type Allowed = Readonly<Record<string, readonly unknown[]>>;

/** What a group of compressed-tensors' `config_groups` must say for a format. */
export interface Scheme {
  readonly weights: Allowed;
  readonly input_activations: Allowed;
}

/** The fields that are checked below, and those that say nothing about a linear layer's arithmetic. */
const KNOWN = [
  ...["quant_method", "config_groups", "transform_config", "sparsity_config"],
  ...["format", "ignore", "version", "quantization_status", "global_compression_ratio", "kv_cache_scheme"],
];

const fieldsOf = (value: unknown): Fields => (isRecord(value) ? value : {});

export function expectAllowed(where: string, fields: Fields, allowed: Allowed): void {
  for (const [name, values] of Object.entries(allowed)) {
    if (values.includes(fields[name] ?? undefined)) continue;
    const choices = listed(values.filter((it) => it !== undefined).map(show)) || "null";
    throw formatError(`${where}${name} must be ${choices}, but is ${show(fields[name])}`);
  }
}

/** The `quantization_config` of the config.json beside a checkpoint, and how messages name it. */
function quantizationOf(checkpoint?: Checkpoint): { fields: Fields; where: string } | undefined {
  const config = fieldsOf(checkpoint?.config);
  const found =
    config.quantization_config ?? fieldsOf(config.text_config).quantization_config ?? config.compression_config;
  if (found === undefined || found === null) return undefined;
  return { fields: fieldsOf(found), where: `${checkpoint?.configPath}: quantization_config.` };
}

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

/** For a quantised layer that nothing else describes: every group of config.json that may be its own must fit. */
export function expectScheme(checkpoint: Checkpoint | undefined, scheme: Scheme): void {
  if (checkpoint?.config instanceof Error) throw checkpoint.config;
  const { fields, where } = quantizationOf(checkpoint) ?? {};
  if (!fields) return;
  expectAllowed(`${where}`, fields, { quant_method: ["compressed-tensors"] });
  const unknown = Object.keys(fields).find((name) => !KNOWN.includes(name) && fields[name] !== null);
  if (unknown !== undefined) throw formatError(`${where}${show(unknown)} is unknown, and may change the result`);
  expectAllowed(`${where}sparsity_config.`, fieldsOf(fields.sparsity_config), { format: ["dense", undefined] });

  const groups = Object.entries(fieldsOf(fields.config_groups)).map(([name, it]) => [name, fieldsOf(it)] as const);
  const alike = groups.filter(([, { weights }]) =>
    ["type", "num_bits"].every((it) => scheme.weights[it].includes(fieldsOf(weights)[it])),
  );
  for (const [name, group] of alike.length > 0 ? alike : groups) {
    const inGroup = `${where}config_groups: ${show(name)}: `;
    if (!isRecord(group.input_activations))
      throw formatError(`${inGroup}input_activations is not set, and weight-only quantisation is not supported`);
    for (const part of ["weights", "input_activations"] as const)
      expectAllowed(`${inGroup}${part}.`, fieldsOf(group[part]), scheme[part]);
    expectAllowed(inGroup, group, { output_activations: [undefined] });
  }
}
