import { expectKeys, isRecord, listed, show, unexpected } from "@warpfuse/core/kit";
import type { Constraint } from "./Constraint.ts";
import { LIMITS, refusal } from "./limits.ts";

function expectChoice(name: string, value: unknown, choices: readonly unknown[]): void {
  if (value !== undefined && !choices.includes(value)) throw unexpected(name, listed(choices.map(show)), value);
}

function toolNames(tools: unknown): Set<string> {
  if (!Array.isArray(tools)) throw unexpected("tools", "a list", tools);
  const names = new Set<string>();
  for (const tool of tools) {
    expectKeys("a tool", tool, ["name", "parameters", "strict"]);
    if (typeof tool.name !== "string" || tool.name === "") throw unexpected("a tool's name", "some text", tool.name);
    if (names.has(tool.name)) throw refusal(`two tools are named ${show(tool.name)}`);
    expectChoice("strict", tool.strict, [true, false]);
    names.add(tool.name);
  }
  return names;
}

function check(constraint: unknown): void {
  expectKeys("the constraint", constraint, [
    "schema",
    "tools",
    "toolChoice",
    "parallelCalls",
    "callFormat",
    "reasoning",
  ]);
  const { schema, tools = [], toolChoice } = constraint;
  const names = toolNames(tools);
  expectChoice("parallelCalls", constraint.parallelCalls, [true, false]);
  expectChoice("callFormat", constraint.callFormat, ["xml", "hermes", "bare"]);
  expectChoice("reasoning", constraint.reasoning, ["none", "optional", "open"]);
  if (isRecord(toolChoice)) {
    expectKeys("toolChoice", toolChoice, ["name"]);
    if (!names.has(toolChoice.name as string)) throw refusal(`toolChoice: no tool is named ${show(toolChoice.name)}`);
  } else expectChoice("toolChoice", toolChoice, ["auto", "required"]);
  if (names.size === 0 && toolChoice === "required") throw refusal('toolChoice is "required", but there are no tools');
  if (names.size === 0 && schema === undefined) throw refusal("a constraint needs a schema or tools");
}

/** `JSON.stringify` would write these as null or `{}`, or leave them out. An infinite bound becomes the widest finite one. */
function asJson(key: string, value: unknown): unknown {
  if (Number.isNaN(value) || typeof value === "function" || value instanceof Map)
    throw new TypeError(`${show(key)} is ${show(value)}`);
  return value === Infinity || value === -Infinity ? Math.sign(value) * Number.MAX_VALUE : value;
}

/** Checks all but its schemas, which are read on another thread. */
export function serializeConstraint(constraint: Constraint): string {
  check(constraint);
  let json: string;
  try {
    json = JSON.stringify(constraint, asJson);
  } catch (error) {
    if (error instanceof RangeError) throw refusal(`a schema nests deeper than the limit of ${LIMITS.schemaDepth}`);
    throw refusal(`a schema must be JSON: ${(error as Error).message.split("\n")[0]}`);
  }
  if (json.length > LIMITS.characters)
    throw refusal(`the schemas are past the limit of ${LIMITS.characters} characters`);
  return json;
}
