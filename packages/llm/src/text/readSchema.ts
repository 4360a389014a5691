import { WarpfuseError } from "@warpfuse/core";
import { parseExactJson } from "@warpfuse/core/kit";
import { z } from "zod";
import type { JsonSchema } from "./Message.ts";
import { refusal } from "./refusal.ts";

/** What an answer is held to, and how its text becomes `reply.value`. */
export interface AnswerSchema {
  readonly json: JsonSchema;
  parse(text: string): Promise<unknown>;
}

type Validation = { readonly value?: unknown; readonly issues?: readonly { readonly message: string }[] };

/** Standard Schema's, with the converter of Standard JSON Schema. */
interface Standard {
  readonly vendor?: string;
  readonly jsonSchema?: { input(options: { readonly target: string }): JsonSchema };
  validate(value: unknown): Validation | Promise<Validation>;
}

/** The model writes the schema's input, which its transforms and defaults then make into the value. */
function jsonSchemaOf(schema: object, { vendor, jsonSchema }: Standard): JsonSchema {
  try {
    if (jsonSchema) return jsonSchema.input({ target: "draft-2020-12" });
    if ("_zod" in schema) return z.toJSONSchema(schema as z.ZodType, { io: "input" });
    throw new Error(`this version of ${vendor} gives none, so convert it yourself`);
  } catch (cause) {
    throw refusal(`request.schema has no JSON Schema: ${(cause as Error).message}`, cause);
  }
}

export function readSchema(schema: object): AnswerSchema {
  const standard = (schema as { "~standard"?: Standard })["~standard"];
  if (typeof standard?.validate !== "function") {
    return { json: schema as JsonSchema, parse: async (text) => parseExactJson(text) };
  }
  return {
    json: jsonSchemaOf(schema, standard),
    async parse(text) {
      const { value, issues } = await standard.validate(JSON.parse(text));
      if (!issues) return value;
      const message = `the answer fails a check that JSON Schema cannot express: ${issues[0].message}`;
      throw new WarpfuseError("ERR_FORMAT", message, { cause: { text, issues } });
    },
  };
}
