import { WarpfuseError } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { Tokenizer as NativeTokenizer } from "tokenizers";

export interface Prompt {
  readonly text: string;
  /** Whether the tokenizer puts its own tokens around the text, such as Llama's first. */
  readonly addsTokens: boolean;
}

/** The library takes over 100 bytes of memory for a byte of text, so a longer text is encoded in pieces. */
const PIECE_CHARACTERS = 2 ** 17;
const MOST_PIECE_CHARACTERS = 2 ** 19;
/** How much text on each side of a cut is taken to bear on the tokens there. */
const CONTEXT_CHARACTERS = 256;
const MOST_CUTS_TRIED = 64;
const END_OF_WORD = /[\p{L}\p{M}\p{N}](?=[^\p{L}\p{M}\p{N}])|\n(?=\S)/gu;

/** A place between two tokens. The next piece is encoded with the text before it, whose tokens are then dropped. */
interface Cut {
  readonly at: number;
  readonly contextStart: number;
  readonly contextTokens: number;
}

export function openNative(definition: string): NativeTokenizer {
  try {
    return NativeTokenizer.fromString(definition);
  } catch (cause) {
    // The position is in our own serialisation, not in the file.
    const reason = (cause as Error).message.replace(/ at line \d+ column \d+$/, "").slice(0, 200);
    throw formatError(`tokenizer.json cannot be used: ${reason}`);
  }
}

/** Hugging Face's native tokenizer, with bounded memory. The work is done in Node's thread pool. */
export class NativeEncoder {
  readonly #native: NativeTokenizer;

  constructor(definition: string) {
    this.#native = openNative(definition);
  }

  /** The first `maxTokens` ids. The text is read no further than they need. */
  async encode({ text, addsTokens }: Prompt, maxTokens = Infinity): Promise<number[]> {
    let cut = await this.#cutAfter(text, 0);
    const first = await this.#native.encode(text.slice(0, cut?.at), null, { addSpecialTokens: addsTokens });
    let ids = first.getIds();
    const closing = cut ? ids.splice(first.getSpecialTokensMask().lastIndexOf(0) + 1) : [];
    while (cut && ids.length < maxTokens) {
      const next = await this.#cutAfter(text, cut.at);
      const piece = await this.#idsOf(text.slice(cut.contextStart, next?.at));
      ids = ids.concat(piece.slice(cut.contextTokens));
      cut = next;
    }
    return ids.concat(closing).slice(0, maxTokens);
  }

  async #idsOf(text: string): Promise<number[]> {
    return (await this.#native.encode(text, null, { addSpecialTokens: false })).getIds();
  }

  /** Where the piece that begins at `start` ends, unless it is the last. */
  async #cutAfter(text: string, start: number): Promise<Cut | undefined> {
    const from = start + PIECE_CHARACTERS;
    if (from >= text.length) return undefined;
    let tried = 0;
    for (const end of text.slice(from, start + MOST_PIECE_CHARACTERS).matchAll(END_OF_WORD)) {
      const at = from + end.index + end[0].length;
      const contextStart = at - CONTEXT_CHARACTERS;
      const before = await this.#idsOf(text.slice(contextStart, at));
      const across = await this.#idsOf(text.slice(contextStart, at + CONTEXT_CHARACTERS));
      if (before.every((id, i) => id === across[i])) return { at, contextStart, contextTokens: before.length };
      if (++tried === MOST_CUTS_TRIED) break;
    }
    if (text.length - start <= MOST_PIECE_CHARACTERS) return undefined;
    const unbroken = MOST_PIECE_CHARACTERS - PIECE_CHARACTERS;
    throw new WarpfuseError("ERR_ARGUMENT", `the text has over ${unbroken} characters with no break between words`);
  }
}
