// The fields of OpenAI's image routes. Those that OpenAI lacks have diffusers' names.
import { isRecord } from "@warpfuse/core/kit";
import { z } from "zod";
import { unsupported } from "../protocol/fields.ts";

/** As OpenAI's. */
const MOST_PICTURES = 10;

/** Keeps the sum of a LoRA and its weights far from overflowing. */
const MOST_LORA_STRENGTH = 10;

const isStrength = (it: unknown): boolean => typeof it === "number" && Math.abs(it) <= MOST_LORA_STRENGTH;

export const TEXT_FIELDS = {
  model: z.string(),
  prompt: z.string(),
  negative_prompt: z.string(),
  size: z.string().regex(/^(auto|\d{1,5}x\d{1,5})$/, 'expected "auto", or a width and height such as "1024x768"'),
  output_format: z.enum(["png", "jpeg", "webp"]),
  response_format: unsupported('the server keeps no pictures to link to; ask for "b64_json"', "b64_json"),
  quality: unsupported("set num_inference_steps in its place", "auto", "standard"),
  background: z.enum(["auto", "opaque", "transparent"]),
  style: unsupported("describe the style in the prompt"),
  input_fidelity: unsupported("the model has no such setting"),
  // These change no picture: nothing is filtered, and nothing is kept from one request for the next.
  moderation: z.enum(["auto", "low"]),
  user: z.string(),
  safety_identifier: z.string(),
};

/** A form holds each of these as JSON. */
export const VALUE_FIELDS = {
  n: z.int().min(1).max(MOST_PICTURES),
  seed: z.int().min(0),
  num_inference_steps: z.int().min(1),
  guidance_scale: z.number().min(0).max(100),
  max_sequence_length: z.int().min(1),
  strength: z.number(),
  loras: z.custom<Record<string, number>>(
    (it) => isRecord(it) && Object.values(it).every(isStrength),
    `expected an object of names and strengths from -${MOST_LORA_STRENGTH} to ${MOST_LORA_STRENGTH}, such as {"sketch": 1}`,
  ),
  output_compression: z.int().min(0).max(100),
  stream: z.boolean(),
  partial_images: unsupported("only finished pictures are sent", 0),
};

export const IMAGE_FIELDS = { ...TEXT_FIELDS, ...VALUE_FIELDS };

export type ImageFields = Partial<z.output<z.ZodObject<typeof IMAGE_FIELDS>>>;
