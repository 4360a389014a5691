import { Template } from "@huggingface/jinja";
import { isRecord } from "@warpfuse/core/kit";

const PYTHON_TEXT =
  "python_text(x | tojson) if x is none or x is boolean or x is mapping or x is iterable and x is not string else x";
const SPELLING = JSON.stringify(new Template(`{{ ${PYTHON_TEXT} }}`).parsed.body[0]);

function repr(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  if (isRecord(value))
    return `{${Object.entries(value)
      .map((entry) => entry.map(repr).join(": "))
      .join(", ")}}`;
  const json = JSON.stringify(value);
  if (typeof value !== "string" || (value.includes("'") && !value.includes('"'))) return json;
  return `'${json.slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
}

/** The variables that a rewritten template needs. */
export const PYTHON_GLOBALS = { python_text: (json: string): string => repr(JSON.parse(json)) };

function spelled(node: unknown): unknown {
  if (!isRecord(node) || (node.type !== "Identifier" && node.type !== "MemberExpression")) return node;
  return JSON.parse(SPELLING, (_, part) => (part?.type === "Identifier" && part.value === "x" ? node : part));
}

/**
 * Rewrites a parsed template so that a variable becomes text as in Python: None, True, {'a': 1}. The library writes
 * true, throws for null and loses a mapping, so a model would see its earlier tool calls changed.
 */
export function printAsPython(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  for (const child of Object.values(node)) printAsPython(child);
  if (!isRecord(node)) return;
  if (isRecord(node.filter) && node.filter.value === "string") node.operand = spelled(node.operand);
  if (isRecord(node.operator) && node.operator.value === "~") {
    node.left = spelled(node.left);
    node.right = spelled(node.right);
  }
  for (const key of ["body", "alternate"]) {
    const block = node[key];
    if (Array.isArray(block)) node[key] = block.map(spelled);
  }
}
