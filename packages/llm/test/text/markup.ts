import { MarkupParser } from "../../dist/text/markup/MarkupParser.js";
import { ReplyParts } from "../../dist/text/ReplyParts.js";

const parameter = ([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`;

export const bare = (values, name = "f") =>
  `<function=${name}>\n${Object.entries(values).map(parameter).join("")}</function>`;
export const call = (values, name = "f") => `<tool_call>\n${bare(values, name)}\n</tool_call>`;
export const jsonCall = (values, name = "f") =>
  `<tool_call>\n${JSON.stringify({ name, arguments: values })}\n</tool_call>`;

const printing = (opener) =>
  `{# tools, think #}{% for m in messages %}{{ m.content }}{% if m.tool_calls %}${opener}{% endif %}{% endfor %}`;

/** A template whose calls begin as each family's do. The toy's own is like Qwen3.5's. */
export const TEMPLATES = { "Qwen3.5": undefined, Qwen3: printing("<tool_call>"), Llama: printing("{}") };

const USUAL = { properties: { s: { type: "string" }, n: { type: "integer" } } };

/** The reply that `pieces` make, with the tools `f` and `erase`. */
export function parsed(pieces, { parameters = USUAL, start = "reply", ending = "turn", ...options } = {}) {
  const parts = new ReplyParts([], false);
  const tools = new Map(["f", "erase"].map((name) => [name, parameters]));
  const parser = new MarkupParser({ tools, start, ...options }, parts);
  for (const piece of pieces) parser.push(piece);
  parser.finish(ending);
  parts.takeNew();
  const { text, reasoning, toolCalls, message } = parts.whole();
  const json = message.tool_calls?.map((it) => it.function.arguments);
  return { text, reasoning, json, toolCalls: toolCalls.map(({ id, ...rest }) => rest) };
}
