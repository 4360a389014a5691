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

const MOST_NESTING = 64;

function isWritable(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return typeof value !== "number" || Number.isFinite(value);
  return depth < MOST_NESTING && Object.values(value).every((it) => isWritable(it, depth + 1));
}

/** JSON.parse takes what JSON.stringify cannot write again: any depth, and numbers such as 1e999. */
function writableJson(text: string): unknown {
  const value = tryJson(text);
  return isWritable(value) ? value : undefined;
}

function jsonType(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : typeof value;
}

/** The types that a schema allows; none if it does not say. */
function typesOf(schema: unknown, root: unknown): unknown[] {
  const [reached, types] = [new Set([schema]), [] as unknown[]];
  for (const it of reached) {
    if (!isRecord(it)) continue;
    if (it.type) types.push(it.type, it.nullable ? "null" : []);
    else if (Array.isArray(it.enum)) types.push(it.enum.map(jsonType));
    else if ("const" in it) types.push(jsonType(it.const));
    else {
      const path = typeof it.$ref === "string" ? it.$ref.split("/").slice(1) : undefined;
      const target = path?.reduce((node, key) => (isRecord(node) ? node[key] : undefined), root);
      for (const next of [target, it.anyOf, it.oneOf, it.allOf].flat()) reached.add(next);
    }
  }
  return types.flat();
}

/** Text that is not of its declared type, or has none, stays a string. */
function typed(text: string, types: readonly unknown[]): unknown {
  const value = PYTHON_WORDS.has(text.trim()) ? PYTHON_WORDS.get(text.trim()) : writableJson(text);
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
  const call = writableJson(body);
  if (!isRecord(call) || typeof call.name !== "string") return undefined;
  const { name, type: _, arguments: qwen, parameters: llama, ...others } = call;
  const given = qwen ?? llama ?? {};
  const values = typeof given === "string" ? writableJson(given) : given;
  return isRecord(values) && Object.keys(others).length === 0 ? { name, arguments: values } : undefined;
}

/** Reads Qwen3.5's `<function=NAME>` markup, or the JSON of Qwen2, Qwen3 and Llama 3. Undefined if malformed. */
export function parseToolCall(body: string, tools: readonly Tool[]): ToolCall | undefined {
  return parseMarkup(body.trim(), tools) ?? parseJsonCall(body);
}
