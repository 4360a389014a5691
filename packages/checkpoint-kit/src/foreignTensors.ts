import type { WarpfuseError } from "@warpfuse/core";
import { formatError, listed, show } from "@warpfuse/core/kit";

/** Tensors under a linear layer that tell of a format or an addition. They are refused unless they are its own. */
const FOREIGN: readonly [name: string, what: string][] = [
  ["qweight|qzeros", "a packed GPTQ or AWQ weight"],
  ["weight_packed", "compressed-tensors' packed format"],
  ["SCB|weight\\.(absmax|quant_map|quant_state\\..+)", "part of a bitsandbytes weight"],
  ["weight\\._(data|scale)", "part of a Quanto weight"],
  ["W_q", "a packed HQQ weight"],
  ["weight_scale_inv", "a block scale of FP8 weights"],
  ["scale_weight|scale_input", "a scale of ComfyUI's scaled FP8"],
  ["weight_scale_2|weight_global_scale", "a scale of NVFP4 weights"],
  ["(weight_|input_)?zero_point|(weight|input)_offset", "a zero point"],
  ["input_scale", "a static input scale"],
  ["(weight_)?g_idx", "grouped scales"],
  ["pre_quant_scale", "a smoothing scale"],
  ["(lora_(A|B|up|down)|lora_magnitude_vector|base_layer)(\\..+)?", "part of an unmerged LoRA"],
  ["([uv]|R\\d)_(input|output)\\.weight", "a transform to apply at run time"],
];
const PATTERNS = FOREIGN.map(([name, what]) => ({ pattern: new RegExp(`(?:^|\\.)(?:${name})$`), what }));

/** What a tensor is, if its name tells of a foreign format. */
export function foreignTensor(name: string): string | undefined {
  return PATTERNS.find(({ pattern }) => pattern.test(name))?.what;
}

/** The linear layer that such a tensor belongs to. */
export function layerOfForeign(name: string): string | undefined {
  const at = PATTERNS.map(({ pattern }) => name.search(pattern)).find((it) => it >= 0);
  return at === undefined ? undefined : name.slice(0, at);
}

/** The error for tensors that a loader would have to ignore. */
export function unexpectedTensors(names: readonly string[]): WarpfuseError {
  const first = names.find(foreignTensor) ?? names[0];
  const what = foreignTensor(first);
  const others = names.filter((name) => name !== first);
  const verdict = what?.includes("FP8") ? "but stands beside no FP8 linear layer" : "which is not supported";
  const problem = what ? `is ${what}, ${verdict}` : "is unknown to this layer, and may change its result";
  const more = [...others.slice(0, 3).map(show), ...(others.length > 3 ? [`${others.length - 3} more`] : [])];
  return formatError(`${show(first)} ${problem}${more.length > 0 ? `; also unused: ${listed(more, "and")}` : ""}`);
}
