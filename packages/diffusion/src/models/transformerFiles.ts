// What the transformers' checkpoints have in common.
import type { Tensor } from "@warpfuse/core";
import { HEAD_SIZE } from "./transformerConfig.ts";

const COMFY_PREFIX = "model.diffusion_model.";

/** What the names of the transformer's tensors begin with. */
export const rootOf = (stored: readonly string[]): string =>
  stored.some((it) => it.startsWith(COMFY_PREFIX)) ? COMFY_PREFIX : "";

/** ComfyUI's mark of an FP8 file, and the other models of its all-in-one checkpoints. */
export const COMFY_EXTRAS = /(^|\.)scaled_fp8$|^(vae|text_encoders)\./;

/** Attention reads its norms in FP32. */
export const withWideNorms = (it: Tensor): Tensor | false => it.shape.join() === `${HEAD_SIZE}` && it.cast("float32");
