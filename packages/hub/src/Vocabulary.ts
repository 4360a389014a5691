import type { Decoder, Tokenizer as NativeTokenizer } from "tokenizers";
import { openNative } from "./NativeEncoder.ts";
import type { Definition } from "./tokenizerFiles.ts";

const isPrintable = (byte: number): boolean => byte > 32 && (byte < 127 || byte > 160) && byte !== 173;
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
/** A byte-level vocabulary spells a printable byte as itself, and these as the characters from 256 on. */
const UNPRINTABLE = BYTES.filter((it) => !isPrintable(it));
const BYTE_LEVEL_SPELLING = /^[!-~\xa1-\xac\xae-\u0143]*$/;

function bytesSpelt(spelling: string): Uint8Array {
  const bytes = new Uint8Array(spelling.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = UNPRINTABLE[spelling.charCodeAt(i) - 256] ?? spelling.charCodeAt(i);
  return bytes;
}

/** How a SentencePiece vocabulary spells a byte. */
const BYTE_TOKEN = /^<0x[0-9A-F]{2}>$/;
const byteOf = (spelling: string): number => Number(spelling.slice(1, -1));

/** The library gives up on a whole run of bytes if one is out of place, which would take back text already streamed. */
function joinBytes(spellings: readonly string[]): string[] {
  const runs: (string | number[])[] = [];
  for (const spelling of spellings) {
    const last = runs.at(-1);
    if (!BYTE_TOKEN.test(spelling)) runs.push(spelling);
    else if (Array.isArray(last)) last.push(byteOf(spelling));
    else runs.push([byteOf(spelling)]);
  }
  return runs.map((it) => (typeof it === "string" ? it : Buffer.from(it).toString()));
}

/** The ids of tokens, and the text that they stand for. */
export class Vocabulary {
  readonly #native: NativeTokenizer;
  readonly #decoder: Decoder | null;
  readonly #hasByteTokens: boolean;
  readonly #isByteLevel: boolean;

  constructor(definition: Definition) {
    // Merges are most of a tokenizer's size, and only encoding needs them.
    this.#native = openNative(JSON.stringify({ ...definition, model: { ...definition.model, merges: [] } }));
    this.#decoder = this.#native.getDecoder();
    this.#hasByteTokens = JSON.stringify(definition.decoder ?? null).includes('"ByteFallback"');
    this.#isByteLevel = (definition.decoder as { type?: unknown } | null)?.type === "ByteLevel";
  }

  idOf(token: string): number | undefined {
    return this.#native.tokenToId(token) ?? undefined;
  }

  decode(ids: readonly number[]): string {
    const spellings = Array.from(ids).flatMap((id) => this.#spellingOf(id) ?? []);
    if (!this.#decoder || spellings.length === 0) return spellings.join(" ");
    return this.#decoder.decode(this.#hasByteTokens ? joinBytes(spellings) : spellings);
  }

  bytesOf(id: number): Uint8Array {
    const spelling = this.#spellingOf(id) ?? "";
    // Decoding is several times slower, and constraints need every token's bytes.
    if (this.#isByteLevel && BYTE_LEVEL_SPELLING.test(spelling)) return bytesSpelt(spelling);
    const alone = this.decode([id]);
    if (!alone.includes("\uFFFD") || spelling.includes("\uFFFD")) {
      return new TextEncoder().encode(this.decode([id, id]).slice(alone.length));
    }
    if (BYTE_TOKEN.test(spelling)) return Uint8Array.of(byteOf(spelling));
    return bytesSpelt(spelling);
  }

  #spellingOf(id: number): string | null {
    // The binding would wrap any other number round to an id.
    return id === id >>> 0 ? this.#native.idToToken(id) : null;
  }
}
