import type { Strings } from "../automata/Languages.ts";
import type { Multiples } from "../automata/Multiples.ts";

/**
 * The instructions of a program, with the operands that follow each. A program reads bytes, and many threads may run
 * it at once. A thread has a counter, which is 0 at the start of a rule.
 */
export const Op = {
  /** `n`, then n pairs of a byte and an address: waits for one of those bytes. */
  read: 0,
  /** `n`, then n addresses: goes on at all of them. */
  fork: 1,
  /** `rule`, `nesting`, `next`: runs a rule, which is `nesting` arrays or objects deeper. */
  call: 2,
  return: 3,
  /** `lexeme`: reads its characters and its closing byte, and returns. */
  text: 4,
  /** `least`, `most`, `cap`, `next`: goes on if the counter is within bounds, and adds 1 if it is below `cap`. */
  count: 5,
  /** `depth`, `next`: goes on if a value of that depth still fits the limit. */
  fits: 6,
  /** `multiples`, `digit`, `next`: appends the digit to the counter, and goes on if one of them starts so. */
  digit: 7,
  /** `multiples`, `next`: goes on if the counter is one of them. */
  isMultiple: 8,
  /** The reply may end here. */
  end: 9,
} as const;

/** A run of text. These make up most of a reply and allow most tokens, so their masks are found on their own. */
export interface Lexeme extends Strings {
  /** `json` is UTF-8 with JSON's escapes. In `free` text any byte counts as a character, and control tokens may come. */
  readonly encoding: "json" | "utf8" | "free";
  /** The byte that ends it where its language accepts. It is one of `CLOSERS`. */
  readonly closer: number | undefined;
  /** Whether the reply may end anywhere in it. */
  readonly mayEnd: boolean;
}

export const CLOSERS = { quote: 0x22, lineBreak: 0x0a, angle: 0x3e } as const;

/** Plain data, so that it crosses threads quickly. No thread of a program meets a dead end. */
export interface Program {
  readonly code: Int32Array;
  readonly start: number;
  readonly lexemes: readonly Lexeme[];
  readonly multiples: readonly Multiples[];
}
