import { expectInteger, expectKeys, unexpected } from "@warpfuse/core/kit";
import { refusal } from "../limits.ts";
import { isEssential } from "./spellable.ts";
import type { Vocabulary } from "./Vocabulary.ts";

/** A vocabulary in a few arrays, which cross threads quickly. Tokens that add no text have no bytes here. */
export interface PackedVocabulary {
  readonly size: number;
  /** A token's bytes are `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. */
  readonly bytes: Uint8Array;
  readonly offsets: Int32Array;
  readonly stopTokens: readonly number[];
  /** The bytes that are no token by themselves. */
  readonly missingBytes: readonly number[];
}

function readIds(name: string, ids: unknown, size: number): number[] {
  if (!Array.isArray(ids)) throw unexpected(name, "a list of ids", ids);
  return ids.map((id) => expectInteger(`each of ${name}`, id, 0, size - 1));
}

export function packVocabulary(vocabulary: Vocabulary): PackedVocabulary {
  expectKeys("the vocabulary", vocabulary as unknown, ["tokens", "stopTokens", "controlTokens"]);
  const { tokens } = vocabulary;
  if (!Array.isArray(tokens) || !tokens.every((it) => it instanceof Uint8Array)) {
    throw unexpected("tokens", "a list of Uint8Arrays", tokens);
  }
  const stopTokens = readIds("stopTokens", vocabulary.stopTokens, tokens.length);
  if (stopTokens.length === 0) throw refusal("the vocabulary has no stop token, so no constrained reply could end");
  const texts = [...tokens];
  for (const id of [...stopTokens, ...readIds("controlTokens", vocabulary.controlTokens, tokens.length)]) {
    texts[id] = new Uint8Array();
  }
  const offsets = new Int32Array(texts.length + 1);
  for (let id = 0; id < texts.length; id++) offsets[id + 1] = offsets[id] + texts[id].length;
  const present = new Set(texts.filter((it) => it.length === 1).map((it) => it[0]));
  const missingBytes = Array.from({ length: 256 }, (_, byte) => byte).filter((it) => !present.has(it));
  const essential = missingBytes.find(isEssential);
  if (essential !== undefined) {
    throw refusal(`the vocabulary has no token for the byte 0x${essential.toString(16)}, which constraints need`);
  }
  return { size: texts.length, bytes: Buffer.concat(texts), offsets, stopTokens, missingBytes };
}
