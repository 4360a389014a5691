// Most tokens are words, and most lexemes take all words of some kind up to some length, or none. So the vocabulary is
// cut into slices by kind, whose masks are made in advance. Only the few tokens in no slice are always tried one by one.
import { type CharSet, matchedBy } from "../automata/CharSet.ts";
import { maskWords, setBits } from "./masks.ts";
import type { PackedVocabulary } from "./packVocabulary.ts";
import { buildTrie, type TokenTrie } from "./TokenTrie.ts";

/** Characters that stand for themselves in every lexeme, and close none. U+FFFD marks a part of a character. */
const PLAIN = '[^\\0-\\x1f"\\\\>\\ufffd]';

/** The first and the later characters of each slice's tokens. A token is in the first slice that fits it. */
const KINDS = [
  ...["[a-z]", "[a-zA-Z]", "\\p{L}"].flatMap((letters) => [
    [letters, letters],
    [" ", letters],
  ]),
  [PLAIN, PLAIN],
];

/** Longer tokens are rare, and each length costs a mask. */
const MOST_CHARACTERS = 24;

export interface Slice {
  readonly first: CharSet;
  readonly later: CharSet;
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
  const tests = KINDS.map(([first, later]) => new RegExp(`^${first}${later}*$`, "u"));
  const byLength = KINDS.map((): number[][] => []);
  const rest: number[] = [];
  const silent: number[] = [];
  for (const [id, spelling] of spellings.entries()) {
    const isAscii = !/[\x80-\xff]/.test(spelling);
    const text = isAscii ? spelling : buffer.toString("utf8", offsets[id], offsets[id + 1]);
    const { length } = isAscii ? text : [...text];
    const kind = length > MOST_CHARACTERS ? -1 : tests.findIndex((it) => it.test(text));
    if (kind >= 0) {
      byLength[kind][length - 1] ??= [];
      byLength[kind][length - 1].push(id);
    } else if (length > 0) rest.push(id);
    else if (!stopTokens.includes(id)) silent.push(id);
  }
  const sets = new Map([...new Set(KINDS.flat())].map((it) => [it, matchedBy(it)]));
  const slices = KINDS.map(([first, later], kind) => ({
    first: sets.get(first) as CharSet,
    later: sets.get(later) as CharSet,
    trie: buildTrie(byLength[kind].flat(), spellings),
    upTo: masksUpTo(byLength[kind], size),
  }));
  return {
    slices: slices.filter((it) => it.upTo.length > 0),
    rest: buildTrie(rest, spellings),
    silent: masksUpTo([silent], size)[0],
    longestToken: spellings.reduce((most, it) => Math.max(most, it.length), 0),
  };
}
