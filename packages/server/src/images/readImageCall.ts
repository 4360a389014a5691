import { listed, show } from "@warpfuse/core/kit";
import type { ImageRequest, PictureFormat, Pipeline } from "@warpfuse/diffusion";
import { refusal } from "../ApiError.ts";
import type { Settings } from "../options.ts";
import { readFields } from "../protocol/fields.ts";
import { IMAGE_FIELDS, type ImageFields } from "./imageFields.ts";
import type { ImageBody } from "./readEditForm.ts";

/** A body in the pipeline's terms, and how to answer it. */
export interface ImageCall {
  readonly request: ImageRequest;
  readonly n: number;
  /** The one that the client asked for. */
  readonly model: string | undefined;
  readonly format: PictureFormat;
  readonly quality: number | undefined;
  readonly isStreamed: boolean;
}

/** A phone's largest photos fit. A small file can declare far more, which would all be decoded. */
const MOST_UPLOADED_PIXELS = 2 ** 26;

export function expectFewPixels(width: number, height: number, { maxPixels }: Settings): void {
  if (width * height <= maxPixels) return;
  throw refusal("size", `is ${width}x${height}, above this server's limit of ${maxPixels} pixels`);
}

function sizeOf({ size = "auto" }: ImageFields, settings: Settings): Pick<ImageRequest, "width" | "height"> {
  if (size === "auto") return {};
  const [width, height] = size.split("x").map(Number);
  expectFewPixels(width, height, settings);
  return { width, height };
}

/** In the operator's order, so that the order of a client's keys cannot change a picture. */
function lorasOf({ loras: asked = {} }: ImageFields, { loras: offered }: Settings): ImageRequest["loras"] {
  const names = Object.keys(offered);
  const unknown = Object.keys(asked).find((it) => !names.includes(it));
  if (unknown !== undefined) {
    const choice = names.length > 0 ? listed(names.map(show), "and") : "none";
    throw refusal("loras", `names ${show(unknown)}, but this server has ${choice}`);
  }
  return names.filter((it) => Object.hasOwn(asked, it)).map((it) => ({ path: offered[it], strength: asked[it] }));
}

function checkBackground({ background = "auto" }: ImageFields, format: PictureFormat, info: Pipeline["info"]): void {
  const hasAlpha = info.channels === 4 && format !== "jpeg";
  if (background === "auto" || (background === "opaque" && !hasAlpha)) return;
  if (!hasAlpha) throw refusal("background", `cannot be transparent: ${info.name} in ${format} has no alpha channel`);
  throw refusal("background", `must be "auto": ${info.name} takes it from the prompt, and a jpeg is always opaque`);
}

export function readImageCall(body: ImageBody, info: Pipeline["info"], settings: Settings): ImageCall {
  const fields = readFields(IMAGE_FIELDS, body.fields);
  const { prompt, n = 1, output_format: format = "png", output_compression: quality = 100 } = fields;
  const { num_inference_steps: steps, seed } = fields;
  if (prompt === undefined) throw refusal("prompt", "is missing");
  if (steps !== undefined && steps > Math.max(settings.maxSteps, info.defaults.steps))
    throw refusal("num_inference_steps", `is ${steps}, above this server's limit of ${settings.maxSteps}`);
  if (seed !== undefined && seed > Number.MAX_SAFE_INTEGER - (n - 1))
    throw refusal("seed", `is too large for ${n} pictures, whose seeds count up from it`);
  checkBackground(fields, format, info);
  const request: ImageRequest = {
    prompt,
    // Front ends send their empty box, to models that take no negative prompt too.
    negativePrompt: fields.negative_prompt || undefined,
    ...sizeOf(fields, settings),
    steps,
    seed,
    guidance: fields.guidance_scale,
    maxTextTokens: fields.max_sequence_length,
    // OpenAI's clients have no strength, and expect what a mask marks to be painted anew.
    strength: fields.strength ?? (body.mask && !info.edits ? 1 : undefined),
    loras: lorasOf(fields, settings),
    ...(body.images && { image: body.images, maxImagePixels: MOST_UPLOADED_PIXELS }),
    ...(body.mask && { mask: body.mask, repaint: "transparent" }),
  };
  return {
    request,
    n,
    model: fields.model,
    format,
    quality: format === "png" ? undefined : Math.max(quality, 1),
    isStreamed: fields.stream ?? false,
  };
}
