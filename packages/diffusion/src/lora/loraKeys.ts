// What the name of a tensor in a LoRA file says, in PEFT's, kohya's and ComfyUI's namings.

/** `diff` is added to a weight as it is, and `diffBias` to a bias. `upBias` is scaled as `up` is. */
export type Role = "down" | "up" | "upBias" | "alpha" | "diff" | "diffBias";

/** PEFT may put an adapter's name, such as `default`, before `weight`. */
const ENDINGS: readonly [RegExp, Role][] = [
  [/\.(lora_A(\.[\w-]+)?|lora[._]down)\.weight$/, "down"],
  [/\.(lora_B(\.[\w-]+)?|lora[._]up)\.weight$/, "up"],
  [/\.lora_B(\.[\w-]+)?\.bias$/, "upBias"],
  [/\.alpha$/, "alpha"],
  [/\.diff$/, "diff"],
  [/\.diff_b$/, "diffBias"],
];

const OTHER_METHODS: readonly [RegExp, string][] = [
  [/\.lokr_/, "LoKr"],
  [/\.hada_/, "LoHa"],
  [/\.(dora_scale|lora_magnitude_vector)/, "DoRA"],
  [/\.(oft_|boft_)/, "OFT"],
  [/\.[ab][12]\.weight$/, "GLoRA"],
  [/\.lora_mid\./, "LoCon"],
  [/\.(ia3_l|on_input)/, "IA3"],
];

const ROOT = /^(base_model\.model\.)?((transformer|unet|(model\.)?diffusion_model)\.|lora_(unet|transformer)_)?/;
const TEXT_ENCODER = /^(lora_te|te\d?\.|text_encoder)/;

/** A layer's name without what a naming puts before it. */
export const withoutRoot = (name: string): string => name.replace(ROOT, "");

/** kohya writes `_` for `.`, which cannot be undone, so all names are compared in that form. */
export const flattened = (name: string): string => withoutRoot(name).replaceAll(".", "_");

export const isOfTextEncoder = (key: string): boolean => TEXT_ENCODER.test(key);

/** The method other than LoRA that the key belongs to, if any. */
export const otherMethodOf = (key: string): string | undefined => OTHER_METHODS.find(([it]) => it.test(key))?.[1];

export function parseKey(key: string): { readonly layer: string; readonly role: Role } | undefined {
  const found = ENDINGS.find(([ending]) => ending.test(key));
  return found && { layer: key.replace(found[0], ""), role: found[1] };
}
