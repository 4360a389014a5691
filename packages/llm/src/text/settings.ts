import { z } from "zod";

const stopString = z
  .string()
  .min(1)
  .max(1024)
  .regex(/^\P{Cs}*$/u, "expected whole characters");
const penalty = z.number().min(-2).max(2);

/** The settings that a request and generation_config.json share. */
export const SETTINGS = {
  maxTokens: z.int().min(1),
  temperature: z.number().min(0).max(1e6),
  topK: z.int().min(0),
  topP: z.number().gt(0).max(1),
  minP: z.number().min(0).max(1),
  presencePenalty: penalty,
  frequencyPenalty: penalty,
  repetitionPenalty: z.number().min(1e-6).max(1e6),
  stop: z.preprocess((stop) => (typeof stop === "string" ? [stop] : stop), z.array(stopString).max(64)),
};

export type Settings = z.output<z.ZodObject<typeof SETTINGS>>;
