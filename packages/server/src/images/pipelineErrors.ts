// What a client is told of the pipeline's errors.
import { WarpfuseError } from "@warpfuse/core";
import { ApiError } from "../ApiError.ts";
import type { Settings } from "../options.ts";

/** The protocol's field for each word with which the pipeline names one. */
const FIELDS: Readonly<Record<string, string>> = {
  prompt: "prompt",
  negativePrompt: "negative_prompt",
  maxTextTokens: "max_sequence_length",
  width: "size",
  height: "size",
  steps: "num_inference_steps",
  guidance: "guidance_scale",
  strength: "strength",
  mask: "mask",
  image: "image",
  images: "image",
};
const FIELD = new RegExp(`(?<!its )\\b(${Object.keys(FIELDS).join("|")})\\b`);

/** The pipeline refuses a request's fields and pictures with these. */
const REFUSALS = ["ERR_ARGUMENT", "ERR_SHAPE", "ERR_FORMAT"];

/** The pipeline's refusal of a size, less its advice to the operator. Requests run alone, so it would never fit. */
const TOO_LARGE = /a picture of \d+ x \d+[^;]*/;

/** An error that names a LoRA's file is the operator's to read, and so is told as the server's own fault. */
export function inClientsTerms(error: unknown, { loras }: Settings): unknown {
  if (!(error instanceof WarpfuseError)) return error;
  if (Object.values(loras).some((path) => error.message.includes(path))) return new Error(error.message);
  if (error.code === "ERR_FILE") return new Error(error.message);
  const tooLarge = error.code === "ERR_OUT_OF_MEMORY" && TOO_LARGE.exec(error.message)?.[0];
  if (tooLarge) return new ApiError(400, `${tooLarge}; ask for a smaller size`, { param: "size" });
  if (!REFUSALS.includes(error.code)) return error;
  const message = error.message
    .replace(/^(check|generateMany): /, "")
    .replace(/\b(negativePrompt|maxTextTokens)\b/g, (it) => FIELDS[it]);
  return new ApiError(400, message, { param: FIELDS[error.message.match(FIELD)?.[0] ?? ""] });
}
