import { parseWith, show } from "@warpfuse/core/kit";
import type { ChatOptions } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../../ApiError.ts";
import { allowedCallers, byType, jsonSchema } from "../shapes.ts";

const ONLY_FUNCTIONS = "only function tools are supported, not hosted or custom ones";

const functionTool = z.strictObject({
  type: z.literal("function"),
  name: z.string().min(1),
  description: z.string().nullish(),
  parameters: jsonSchema.nullish(),
  strict: z.boolean().nullish(),
  allowed_callers: allowedCallers,
  // Hints: every tool is shown to the model, which calls it directly.
  defer_loading: z.boolean().nullish(),
  output_schema: jsonSchema.nullish(),
});
const TOOLS = z.array(byType([functionTool], ONLY_FUNCTIONS));

const named = z.object({ type: z.literal("function"), name: z.string() });
const allowed = z.object({
  type: z.literal("allowed_tools"),
  mode: z.enum(["auto", "required"]),
  tools: z.array(byType([named], ONLY_FUNCTIONS)),
});
const MODE = z.enum(["auto", "none", "required"]);
const CHOICE = byType([named, allowed], ONLY_FUNCTIONS);

/** A response's `tools` and `tool_choice`, in the model's form. */
export function readTools(given: unknown = [], chosen: unknown = "auto"): Pick<ChatOptions, "tools" | "toolChoice"> {
  const tools = parseWith(TOOLS, given, "request.tools").map(({ type, name, description, parameters, strict }) => ({
    type,
    function: {
      name,
      description: description ?? undefined,
      parameters: parameters ?? undefined,
      strict: strict || undefined,
    },
  }));
  if (typeof chosen === "string") return { tools, toolChoice: parseWith(MODE, chosen, "request.tool_choice") };
  const choice = parseWith(CHOICE, chosen, "request.tool_choice");
  if (choice.type === "function") return { tools, toolChoice: { type: "function", function: { name: choice.name } } };
  const names = new Set(choice.tools.map((it) => it.name));
  const declared = new Set(tools.map((it) => it.function.name));
  const unknown = [...names].find((it) => !declared.has(it));
  if (unknown !== undefined) throw refusal("tool_choice", `allows ${show(unknown)}, which is not among the tools`);
  return { tools: tools.filter((it) => names.has(it.function.name)), toolChoice: choice.mode };
}
