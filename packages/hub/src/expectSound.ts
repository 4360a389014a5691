// The native library refuses most damage to a tokenizer.json with an error. At these kinds it would end the process.
import { formatError, isRecord, type JsonObject, show } from "@warpfuse/core/kit";
import type { Definition } from "./tokenizerFiles.ts";

const MOST_NESTING = 16;

const unsound = (reason: string) => formatError(`the tokenizer cannot be used: ${reason}`);

function expectMerges({ vocab, merges, continuing_subword_prefix: prefix }: JsonObject): void {
  if (!isRecord(vocab) || !Array.isArray(merges)) return;
  const continues = typeof prefix === "string" ? prefix : "";
  for (const merge of merges) {
    const [left, right] = typeof merge === "string" ? merge.split(" ") : [merge].flat();
    const isPair = typeof left === "string" && typeof right === "string" && right.startsWith(continues);
    if (isPair && Object.hasOwn(vocab, left + right.slice(continues.length))) continue;
    throw unsound(`the merge ${show(merge)} gives no token of the vocabulary`);
  }
}

type Piece = Partial<Record<"Sequence" | "SpecialToken", JsonObject>> | null;

function expectTemplate({ single, special_tokens: tokens }: JsonObject): void {
  for (const piece of single as Piece[]) {
    const id = piece?.SpecialToken?.id;
    if (piece?.Sequence?.id === "A" || (typeof id === "string" && Object.hasOwn(tokens ?? {}, id))) continue;
    throw unsound("its post_processor writes a token that it does not define");
  }
}

/** SentencePiece's table: the size of a trie in four bytes, the trie, then the replacements. */
function expectCharacterMap(map: unknown): void {
  const bytes = Buffer.from(typeof map === "string" ? map : "", "base64");
  const trieBytes = bytes.length >= 4 ? bytes.readUInt32LE() : 0;
  if (trieBytes > 0 && 4 + trieBytes <= bytes.length && bytes.toString("base64") === map) return;
  throw unsound("its precompiled_charsmap is damaged");
}

function expectParts(value: unknown, depth: number): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > MOST_NESTING) throw unsound(`it is nested over ${MOST_NESTING} deep`);
  const step = value as JsonObject;
  if (step.type === "Precompiled") expectCharacterMap(step.precompiled_charsmap);
  if (step.type === "Strip" && step.stop) throw unsound("its decoder strips the end of a text, which is not supported");
  if (Array.isArray(step.single)) expectTemplate(step);
  for (const part of Object.values(value)) expectParts(part, depth + 1);
}

export function expectSound(definition: Definition): void {
  expectParts(definition, 0);
  expectMerges(definition.model);
}
