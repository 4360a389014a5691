import { type CharSet, CODE_POINTS, complement, union } from "../automata/CharSet.ts";

/** Whether markup, JSON or the later bytes of a character need this byte, so that every vocabulary must have it. */
export function isEssential(byte: number): boolean {
  return byte === 0x0a || (byte >= 0x20 && byte < 0x7f) || (byte >= 0x80 && byte < 0xc0);
}

/** The code points whose UTF-8 starts with this byte, and how many bytes follow it. */
export function startingWith(byte: number): { first: number; end: number; following: number } {
  if (byte < 0x80) return { first: byte, end: byte + 1, following: 0 };
  const following = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
  const size = 64 ** following;
  const first = (byte - [0xc0, 0xe0, 0xf0][following - 1]) * size;
  // A code point has only its shortest form.
  const least = [0x80, 0x800, 0x10000][following - 1];
  return { first: Math.max(first, least), end: Math.min(first + size, CODE_POINTS), following };
}

/** A regular expression for the strings that can be spelt byte by byte. Lone surrogates cannot. */
export function spellablePattern(missingBytes: readonly number[]): string {
  const ranges = missingBytes.map(startingWith).filter((it) => it.first < it.end);
  const set: CharSet = complement(union([[0xd800, 0xe000], ...ranges.map((it) => [it.first, it.end])]));
  const bounds = set.map((it, i) => (i % 2 === 0 ? `\\u{${it.toString(16)}}-` : `\\u{${(it - 1).toString(16)}}`));
  return `^[${bounds.join("")}]*$`;
}
