import { Template } from "@huggingface/jinja";
import { isRecord } from "@warpfuse/core/kit";

const SPELLING = JSON.stringify(
  new Template("{{ 'None' if x is none else 'True' if x is true else 'False' if x is false else x }}").parsed.body[0],
);

function spelled(node: unknown): unknown {
  if (!isRecord(node) || (node.type !== "Identifier" && node.type !== "MemberExpression")) return node;
  return JSON.parse(SPELLING, (_, part) => (part?.type === "Identifier" && part.value === "x" ? node : part));
}

/**
 * Rewrites a parsed template so that a variable becomes text as in Python: None, True and False. The library writes
 * true and false, and throws for null, so a model would see its earlier tool calls unlike those it was trained on.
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
