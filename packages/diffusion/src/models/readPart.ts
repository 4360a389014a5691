import { attempt, isRecord, parseWith } from "@warpfuse/core/kit";
import { z } from "zod";

/** Within these bounds, what is computed from a config's numbers stays finite in FP32. */
export const moderate = z.number().min(-1e9).max(1e9);
export const positive = z.number().min(1e-9).max(1e9);
export const epsilon = z.number().min(0).max(1);

/** Checks a part's config. Keys that begin with an underscore only say what wrote it, but for the class's name. */
export function readPart<T>(schema: z.ZodType<T>, json: unknown, file: string): T {
  const isKept = ([key]: [string, unknown]): boolean => key === "_class_name" || !key.startsWith("_");
  const kept = isRecord(json) ? Object.fromEntries(Object.entries(json).filter(isKept)) : json;
  return attempt(file, () => parseWith(schema, kept, "", "ERR_FORMAT"));
}
