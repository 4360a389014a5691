// Pieces that the bodies of several protocols have.
import { isRecord } from "@warpfuse/core/kit";
import type { JsonSchema } from "@warpfuse/llm";
import { z } from "zod";

type Typed = z.ZodObject<{ type: z.ZodLiteral<string> }, z.core.$ZodObjectConfig>;

/** One of several kinds of object. Any other is refused by the name of its `type`, with `why`. */
export function byType<const Kinds extends readonly [Typed, ...Typed[]]>(
  kinds: Kinds,
  why: string,
): z.ZodType<z.output<Kinds[number]>> {
  const names = kinds.map((it) => it.shape.type.value);
  const named = z.looseObject({ type: z.string().refine((it) => names.includes(it), why) });
  return named.pipe(z.discriminatedUnion("type", kinds) as z.ZodType<z.output<Kinds[number]>, { type: string }>);
}

/** A list of parts, for which a string may stand. */
export function partsOrText<Part>(part: z.ZodType<Part>, textType: string): z.ZodType<Part[]> {
  return z.preprocess(
    (it) => (typeof it === "string" ? [{ type: textType, text: it }] : it),
    z.array(part, "expected a string, or an array"),
  );
}

/** The client's own object, whose keys keep their order. */
export const jsonSchema = z.custom<JsonSchema>(isRecord, "expected a JSON Schema object");

export const jsonObject = z.custom<Record<string, unknown>>(isRecord, "expected an object");

/** Who may call a tool. No code is run here, so the model itself must be among them. */
export const allowedCallers = z
  .array(z.string())
  .refine((it) => it.includes("direct"), 'expected "direct" among them: only the model calls tools')
  .nullish();

export const TEXT_AND_PICTURES = "only text and pictures are supported, not audio, video or files";
