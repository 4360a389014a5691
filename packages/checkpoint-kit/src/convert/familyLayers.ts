import { type Checkpoint, formatError, isRecord, listed, STORED_FLOATS, show } from "@warpfuse/core/kit";
import { FAMILIES } from "../families.ts";
import { quantizationOf } from "../quantizationConfig.ts";

/** A folder's config describes one format, so its source may hold no other. */
export function expectFloatModel(checkpoint: Checkpoint): void {
  const { entries, unreadable = [] } = checkpoint.list();
  const coded = [...entries, ...unreadable].find(
    ({ name, dtype }) => name.endsWith(".weight") && !STORED_FLOATS.includes(dtype),
  );
  if (coded) throw formatError(`${show(coded.name)} is already ${coded.dtype}; give the float model`);
}

/** The layers to quantise in a float model's folder. A draft head's layer counts too. */
export function familyLayers(checkpoint: Checkpoint): RegExp {
  const { config, configPath } = checkpoint;
  if (quantizationOf(checkpoint))
    throw formatError(`${configPath} has a quantization_config, so the model is already quantised; give the float one`);
  const type = isRecord(config) ? config.model_type : undefined;
  const family = FAMILIES.get(type);
  const fused =
    family?.hasExperts && checkpoint.list().entries.find(({ name }) => name.endsWith(".experts.gate_up_proj"));
  if (fused)
    throw formatError(
      `${show(fused.name)} holds all of a layer's experts, which cannot be converted; load the model with quantize`,
    );
  if (family) return new RegExp(`(^|\\.)layers\\.\\d+\\.(${family.quantizedLayers})$`);
  const known = listed([...FAMILIES.keys()].map(show));
  const advice = "for one file of FP8 in ComfyUI's form, end the output's name in .safetensors";
  throw formatError(`${configPath}: model_type must be ${known} to write a folder, but is ${show(type)}; ${advice}`);
}
