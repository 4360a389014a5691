import { type Checkpoint, declaresQuantization, formatError, isRecord, listed, show } from "@warpfuse/core/kit";

const DECODER = "self_attn\\.[qkvo]_proj|mlp\\.(gate|up|down)_proj";
const QWEN3_5 = `${DECODER}|linear_attn\\.(in_proj_qkv|in_proj_z|out_proj)`;

/** By `model_type`, the parts of a decoder layer that FP8 releases quantise. A draft head's layer counts too. */
const FAMILIES = new Map<unknown, string>([
  ["qwen3_5", QWEN3_5],
  ["qwen3_5_text", QWEN3_5],
  ["qwen3", DECODER],
  ["qwen2", DECODER],
  ["llama", DECODER],
]);

/** The layers to quantise in a float model's folder. */
export function familyLayers({ config, configPath }: Checkpoint): RegExp {
  if (config instanceof Error) throw config;
  if (declaresQuantization(config))
    throw formatError(`${configPath} has a quantization_config, so the model is already quantised; give the float one`);
  const type = isRecord(config) ? config.model_type : undefined;
  const parts = FAMILIES.get(type);
  if (parts) return new RegExp(`(^|\\.)layers\\.\\d+\\.(${parts})$`);
  const known = listed([...FAMILIES.keys()].map(show));
  const advice = "for one file in ComfyUI's form, end the output's name in .safetensors";
  throw formatError(`${configPath}: model_type must be ${known} to write a folder, but is ${show(type)}; ${advice}`);
}
