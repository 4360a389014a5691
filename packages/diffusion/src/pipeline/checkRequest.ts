import { WarpfuseError } from "@warpfuse/core";
import {
  expectCallback,
  expectDims,
  expectInteger,
  expectKeys,
  expectSignal,
  expectTensor,
  listed,
  oneOf,
  STORED_FLOATS,
  unexpected,
} from "@warpfuse/core/kit";
import { type ImageRequest, imagesOf, refusal } from "./ImageRequest.ts";
import { MOST_READ_PIXELS } from "./pictures.ts";
import type { Defaults, RequestRules } from "./RequestRules.ts";
import { tokensAcross } from "./sizes.ts";

const TENSORS = ["promptEmbeds", "pooledEmbeds", "negativeEmbeds", "noise"] as const;
export const MOST_STEPS = 1000;
const MOST_TEXT_TOKENS = 512;
const MOST_CHARACTERS = 20_000;
/** As in diffusers, with a mask too. */
const STRENGTH = 0.6;

export interface Settings extends Defaults {
  /** Whether a negative prompt runs. */
  readonly isGuided: boolean;
  /** Present where the steps start from an image. */
  readonly strength: number | undefined;
  /** The texts that are still to be encoded. */
  readonly texts: Readonly<Partial<Record<"promptEmbeds" | "negativeEmbeds", string>>>;
}

function textsOf(request: ImageRequest, isGuided: boolean): Settings["texts"] {
  const { prompt, negativePrompt, promptEmbeds, negativeEmbeds } = request;
  for (const [name, text] of Object.entries({ prompt, negativePrompt })) {
    if (text !== undefined && typeof text !== "string") throw unexpected(name, "a string", text);
    if (text && text.length > MOST_CHARACTERS)
      throw refusal(`${name} has ${text.length} characters; the most is ${MOST_CHARACTERS}`);
  }
  if ((prompt === undefined) === (promptEmbeds === undefined)) throw refusal("give either prompt or promptEmbeds");
  if (negativePrompt !== undefined && negativeEmbeds !== undefined)
    throw refusal("give either negativePrompt or negativeEmbeds");
  const negative =
    negativePrompt ?? (isGuided && prompt !== undefined && negativeEmbeds === undefined ? "" : undefined);
  if (request.maxTextTokens !== undefined && (prompt ?? negative) === undefined)
    throw refusal("maxTextTokens needs a prompt");
  return {
    ...(prompt !== undefined && { promptEmbeds: prompt }),
    ...(negative !== undefined && { negativeEmbeds: negative }),
  };
}

/** Gives whether a negative prompt runs. */
function checkGuidance(guidance: number, { negativePrompt }: ImageRequest, rules: RequestRules): boolean {
  const isClassifierFree = rules.guidance === "classifier-free";
  if (!(Number.isFinite(guidance) && guidance >= 0)) throw unexpected("guidance", "a number of at least 0", guidance);
  if (guidance > 0 && rules.guidance === "none") throw refusal(`${rules.name} takes no guidance`);
  if (guidance < 1 && isClassifierFree) throw unexpected(`for ${rules.name}, guidance`, "at least 1", guidance);
  const isGuided = isClassifierFree && guidance > 1;
  if (negativePrompt === undefined || isGuided) return isGuided;
  throw refusal(isClassifierFree ? "negativePrompt needs a guidance above 1" : `${rules.name} takes no negativePrompt`);
}

function checkImages(request: ImageRequest, { name, edits, mostImages }: RequestRules): void {
  const { length } = imagesOf(request);
  if (length === 0 && edits && !mostImages) throw refusal(`${name} edits, so it needs an image`);
  if (length > (mostImages ?? 1))
    throw refusal(`${name} takes ${mostImages ? `at most ${mostImages} images` : "one image"}, but got ${length}`);
  if (length > 0 && mostImages && (request.promptEmbeds ?? request.negativeEmbeds))
    throw refusal(`${name} encodes a prompt together with its images, so give texts in place of embeddings`);
}

/** Gives the strength, where the steps start from an image. */
function checkRepainting(request: ImageRequest, rules: RequestRules): number | undefined {
  const { strength = STRENGTH, mask, repaint, maxImagePixels } = request;
  const hasImage = imagesOf(request).length > 0;
  for (const name of ["strength", "mask"] as const) {
    if (request[name] === undefined) continue;
    if (rules.edits) throw refusal(`${rules.name} edits as its prompt says, and takes no ${name}`);
    if (!hasImage) throw refusal(`${name} needs an image`);
  }
  if (typeof strength !== "number" || !(strength > 0 && strength <= 1))
    throw unexpected("strength", "a number above 0, and at most 1", strength);
  if (oneOf(undefined, "white", "transparent")(repaint, "repaint") && mask === undefined)
    throw refusal("repaint needs a mask");
  if (maxImagePixels !== undefined) expectInteger("maxImagePixels", maxImagePixels, 1, MOST_READ_PIXELS);
  return hasImage && !rules.edits ? strength : undefined;
}

const OTHER_KEYS = [
  "prompt",
  "negativePrompt",
  "maxTextTokens",
  "image",
  "strength",
  "mask",
  "repaint",
  "maxImagePixels",
  "loras",
  "width",
  "height",
  "steps",
  "guidance",
  "seed",
  "onStep",
  "signal",
];

export function checkRequest(request: ImageRequest, rules: RequestRules): Settings {
  expectKeys("request", request as unknown, [...TENSORS, ...OTHER_KEYS]);
  const { defaults } = rules;
  const { steps = defaults.steps, guidance = defaults.guidance, maxTextTokens = defaults.maxTextTokens } = request;
  const { seed, noise, onStep, signal } = request;
  checkImages(request, rules);
  const strength = checkRepainting(request, rules);
  if (rules.hasFixedSteps && steps !== defaults.steps)
    throw unexpected("steps", `${defaults.steps}, the number of sample_sigmas in model_index.json`, steps);
  for (const name of ["width", "height"] as const)
    if (request[name] !== undefined) tokensAcross(name, request[name], rules.sideStep);
  const isGuided = checkGuidance(guidance, request, rules);
  if (seed !== undefined && noise !== undefined) throw refusal("give either seed or noise");
  if (seed !== undefined) expectInteger("seed", seed, 0, Number.MAX_SAFE_INTEGER);
  expectCallback("onStep", onStep);
  expectSignal(signal);

  const texts = textsOf(request, isGuided);
  const text = [1, "T", rules.textWidth];
  const shapes = {
    promptEmbeds: !("promptEmbeds" in texts) && text,
    pooledEmbeds: !("promptEmbeds" in texts) && rules.pooledWidth && [1, rules.pooledWidth],
    negativeEmbeds: isGuided && !("negativeEmbeds" in texts) && text,
    noise: noise !== undefined && [1, "tokens", rules.latentWidth],
  };
  for (const name of TENSORS) {
    const tensor = request[name];
    const shape = shapes[name];
    if (!shape && tensor !== undefined)
      throw refusal(`${name} has no place in this request to ${rules.name}, with a guidance of ${guidance}`);
    if (!shape) continue;
    expectTensor(name, tensor);
    expectDims(name, tensor, shape);
    if (STORED_FLOATS.includes(tensor.dtype)) continue;
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${tensor.dtype}`);
  }
  return {
    steps: expectInteger("steps", steps, 1, MOST_STEPS),
    guidance,
    maxTextTokens: expectInteger("maxTextTokens", maxTextTokens, 1, Math.max(MOST_TEXT_TOKENS, defaults.maxTextTokens)),
    isGuided,
    strength,
    texts,
  };
}
