// Most tokens are words, and most lexemes take all words of some kind up to some length, or none. So the vocabulary is
// cut into slices by kind, whose masks are made in advance. Only the few tokens in no slice are always tried one by one.
import { maskWords, setBits } from "./masks.ts";
import type { PackedVocabulary } from "./packVocabulary.ts";
import { buildTrie, type TokenTrie } from "./TokenTrie.ts";

/** Characters that close a lexeme, or do not stand for themselves in all. U+FFFD marks a part of a character. */
const SPECIAL = /["\\>\ufffd\p{Cc}]/u;

/** A token that has none of those is in the first slice that fits it. */
const KINDS = [
  ...["[a-z]", "[a-zA-Z]", "\\p{L}", "\\P{ASCII}"].flatMap((it) => [`^${it}+$`, `^ ${it}+$`]),
  "^\\p{ASCII}+$",
  "",
].map((it) => new RegExp(it, "u"));

/** Longer tokens are rare, and each length costs a mask. */
export const MOST_CHARACTERS = 24;

export interface Slice {
  /** The code points that its tokens start with, and those that come later in them, sorted. */
  readonly first: Int32Array;
  readonly later: Int32Array;
  readonly trie: TokenTrie;
  /** `upTo[n]` is the mask of its tokens with at most n + 1 characters. */
  readonly upTo: readonly Int32Array[];
}

export interface TokenIndex {
  readonly slices: readonly Slice[];
  /** The tokens that have text and are in no slice. */
  readonly rest: TokenTrie;
  /** The mask of the tokens that have no text and do not stop a reply. */
  readonly silent: Int32Array;
  /** In bytes. */
  readonly longestToken: number;
}

function masksUpTo(byLength: readonly (number[] | undefined)[], size: number): Int32Array[] {
  const mask = new Int32Array(maskWords(size));
  return Array.from(byLength, (ids) => {
    setBits(mask, ids ?? []);
    return mask.slice();
  });
}

export function indexTokens({ size, bytes, offsets, stopTokens }: PackedVocabulary): TokenIndex {
  const buffer = Buffer.from(bytes);
  const latin1 = buffer.toString("latin1");
  const spellings = Array.from({ length: size }, (_, id) => latin1.slice(offsets[id], offsets[id + 1]));
  const groups = KINDS.map(() => ({ first: new Set<number>(), later: new Set<number>(), byLength: [] as number[][] }));
  const rest: number[] = [];
  const silent: number[] = [];
  for (let id = 0; id < size; id++) {
    const text = /[\x80-\xff]/.test(spellings[id])
      ? buffer.toString("utf8", offsets[id], offsets[id + 1])
      : spellings[id];
    if (text === "") {
      if (!stopTokens.includes(id)) silent.push(id);
    } else if (text.length > MOST_CHARACTERS || SPECIAL.test(text)) rest.push(id);
    else {
      const { first, later, byLength } = groups[KINDS.findIndex((it) => it.test(text))];
      let length = 0;
      for (const character of text) (length++ === 0 ? first : later).add(character.codePointAt(0) as number);
      byLength[length - 1] ??= [];
      byLength[length - 1].push(id);
    }
  }
  const slices = groups.map(({ first, later, byLength }) => ({
    first: Int32Array.from(first).sort(),
    later: Int32Array.from(later).sort(),
    trie: buildTrie(byLength.flat(), spellings),
    upTo: masksUpTo(byLength, size),
  }));
  return {
    slices: slices.filter((it) => it.upTo.length > 0),
    rest: buildTrie(rest, spellings),
    silent: masksUpTo([silent], size)[0],
    longestToken: spellings.reduce((most, it) => Math.max(most, it.length), 0),
  };
}
