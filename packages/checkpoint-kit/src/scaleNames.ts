/** compressed-tensors' and ComfyUI's, Qwen's and DeepSeek's, and older ComfyUI's. All three multiply the codes. */
export const WEIGHT_SCALES: readonly string[] = ["weight_scale", "weight_scale_inv", "scale_weight"];

/** Calibrated guesses at the activations' range. Each call measures the range itself, and so never clips. */
export const INPUT_SCALES: readonly string[] = ["input_scale", "scale_input", "activation_scale"];

export function hasWeightScale({ names }: { readonly names: readonly string[] }): boolean {
  return names.some((it) => WEIGHT_SCALES.includes(it));
}
