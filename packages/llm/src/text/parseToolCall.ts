import { isRecord } from "@warpfuse/core/kit";
import type { Tool } from "./GenerateRequest.ts";
import type { ToolCall } from "./Reply.ts";
import { tryJson } from "./tryJson.ts";

/** Templates print earlier calls with Python's words, so models write them too. */
const PYTHON_WORDS: ReadonlyMap<string, unknown> = new Map([
  ["True", true],
  ["False", false],
  ["None", null],
]);

/** A value ends at the closing tag that another parameter or the end follows, so it may hold that tag itself. */
const PARAMETER = /\s*<parameter=([^>\n]+)>\n?(.*?)\n?<\/parameter>(?=\s*(?:<parameter=|$))/gsy;

function jsonType(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : typeof value;
}

/** The types that a schema allows; none if it does not say. */
function typesOf(schema: unknown, root: unknown, followed = new Set<unknown>()): unknown[] {
  if (!isRecord(schema) || followed.has(schema)) return [];
  followed.add(schema);
  if (schema.type) return [schema.type, schema.nullable ? "null" : []].flat(2);
  if (Array.isArray(schema.enum)) return schema.enum.map(jsonType);
  if ("const" in schema) return [jsonType(schema.const)];
  const path = typeof schema.$ref === "string" ? schema.$ref.split("/").slice(1) : undefined;
  const target = path?.reduce((node, key) => (isRecord(node) ? node[key] : undefined), root);
  return [target, schema.anyOf, schema.oneOf, schema.allOf].flat().flatMap((it) => typesOf(it, root, followed));
}

/** Text that is not of its declared type, or has none, stays a string. */
function typed(text: string, types: readonly unknown[]): unknown {
  const value = PYTHON_WORDS.has(text.trim()) ? PYTHON_WORDS.get(text.trim()) : tryJson(text);
  const type = jsonType(value);
  if (type === "string" || (type !== "null" && types.includes("string"))) return text;
  // A double would change the digits of a long id.
  if (type === "integer" && !Number.isSafeInteger(value) && !types.includes("number")) return text;
  return types.includes(type) || (type === "integer" && types.includes("number")) ? value : text;
}

function parseMarkup(body: string, tools: readonly Tool[]): ToolCall | undefined {
  const [, name, inner] = /^<function=([^>\n]+)>(.*)<\/function>$/s.exec(body) ?? [];
  if (name === undefined) return undefined;
  const parameters = [...inner.matchAll(PARAMETER)];
  const parsedLength = parameters.reduce((sum, [whole]) => sum + whole.length, 0);
  const isWhole = inner.slice(parsedLength).trim() === "";
  const hasUnclosed = parameters.some(([, , text]) => text.includes("\n<parameter=") && !text.includes("</parameter>"));
  if (!isWhole || hasUnclosed || new Set(parameters.map(([, key]) => key)).size < parameters.length) return undefined;
  const schema = tools.find((tool) => tool.function.name === name)?.function.parameters;
  const properties = isRecord(schema?.properties) ? schema.properties : {};
  const entries = parameters.map(([, key, text]) => [key, typed(text, typesOf(properties[key], schema))]);
  return { name, arguments: Object.fromEntries(entries) };
}

function parseJsonCall(body: string): ToolCall | undefined {
  const call = tryJson(body);
  if (!isRecord(call) || typeof call.name !== "string") return undefined;
  const { name, type: _, arguments: qwen, parameters: llama, ...others } = call;
  const given = qwen ?? llama ?? {};
  const values = typeof given === "string" ? tryJson(given) : given;
  return isRecord(values) && Object.keys(others).length === 0 ? { name, arguments: values } : undefined;
}

/** Reads Qwen3.5's `<function=NAME>` markup, or the JSON of Qwen2, Qwen3 and Llama 3. Undefined if malformed. */
export function parseToolCall(body: string, tools: readonly Tool[]): ToolCall | undefined {
  return parseMarkup(body.trim(), tools) ?? parseJsonCall(body);
}
