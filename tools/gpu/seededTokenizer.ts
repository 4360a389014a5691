// The toy's tokenizer, grown to a real model's size. What a token mask costs depends on the vocabulary.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { madeUpVocabulary } from "../../packages/grammar/testing/madeUpVocabulary.ts";
import { openModelFolder, type Tokenizer } from "../../packages/hub/dist/index.js";
import { scratchFolder } from "./scratchFolder.ts";

interface Definition {
  readonly added_tokens: readonly { id: number; content: string }[];
  readonly model: { readonly vocab: Record<string, number> };
}

const PUNCTUATION_SHARE = 0.03;

/** A byte-level vocabulary spells the bytes that do not print as the characters from 256 on. */
function byteLevel(bytes: Uint8Array): string {
  const codeOf = (byte: number): number =>
    byte <= 32 ? 256 + byte : byte === 173 ? 323 : byte >= 127 && byte <= 160 ? 162 + byte : byte;
  return String.fromCharCode(...[...bytes].map(codeOf));
}

export async function seededTokenizer(toy: string, size: number): Promise<Tokenizer> {
  const definition: Definition = JSON.parse(readFileSync(join(toy, "tokenizer.json"), "utf8"));
  const { vocab } = definition.model;
  for (const { id, content } of definition.added_tokens) vocab[content] = id;
  let id = Object.keys(vocab).length;
  for (const piece of madeUpVocabulary(size, PUNCTUATION_SHARE).tokens.map(byteLevel)) {
    if (id < size && piece && !Object.hasOwn(vocab, piece)) vocab[piece] = id++;
  }
  const folder = scratchFolder();
  cpSync(toy, folder, { recursive: true });
  writeFileSync(join(folder, "tokenizer.json"), JSON.stringify(definition));
  return (await openModelFolder(folder)).tokenizer();
}
