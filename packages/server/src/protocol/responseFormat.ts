import type { JsonSchema } from "@warpfuse/llm";
import { z } from "zod";
import { jsonSchema } from "./shapes.ts";

// A schema is enforced whatever `strict` says.
export const responseFormat = z.discriminatedUnion("type", [
  z.strictObject({ type: z.enum(["text", "json_object"]) }),
  z.strictObject({
    type: z.literal("json_schema"),
    json_schema: z.strictObject({
      name: z.string().nullish(),
      description: z.string().nullish(),
      schema: jsonSchema.nullish(),
      strict: z.boolean().nullish(),
    }),
  }),
]);

export function schemaOf(format?: z.output<typeof responseFormat>): JsonSchema | undefined {
  if (!format || format.type === "text") return undefined;
  return (format.type === "json_schema" && format.json_schema.schema) || { type: "object" };
}
