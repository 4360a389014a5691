import { CODE_POINTS, lastAtMost } from "../automata/CharSet.ts";
import { DEAD } from "../automata/Dfa.ts";
import type { Lexeme } from "../program/Program.ts";
import { startingWith } from "../vocabulary/spellable.ts";

/** A place in a lexeme. */
export interface TextPlace {
  /** Of the lexeme's automaton. */
  readonly state: number;
  /** The characters so far, counted only as far as it matters. */
  readonly length: number;
  /** A character that has been begun: its `Stage` in the low four bits, and its bits so far above them. Or 0. */
  readonly partial: number;
}

/** What the next byte of a begun character is. Each run counts down to its last byte. */
const Stage = {
  /** 1 to 3: that many bytes of UTF-8 are to come. */
  lastByte: 1,
  /** 4 to 7: one to four digits of `\uXXXX` are to come. */
  lastDigit: 4,
  /** 8 to 10: one to three digits of a low surrogate are to come. */
  lastLowDigit: 8,
  /** 11 to 13: the `d`, the `u` and the backslash that begin a low surrogate. */
  lowD: 11,
  lowU: 12,
  lowBackslash: 13,
  escape: 14,
} as const;

const BACKSLASH = 0x5c;
const HIGH_SURROGATES = 0xd800;
const LOW_SURROGATES = 0xdc00;
const ESCAPES = new Map(
  [...'"\\/bfnrt'].map((it) => [it.charCodeAt(0), JSON.parse(`"\\${it}"`).charCodeAt(0) as number]),
);
const LEADS = Array.from({ length: 256 }, (_, byte) => startingWith(byte));
const HEX_DIGITS = Int8Array.from({ length: 256 }, (_, byte) =>
  "0123456789abcdef".indexOf(String.fromCharCode(byte).toLowerCase()),
);

/** The first code point that is written with this high surrogate. */
function firstWith(high: number): number {
  return 0x10000 + (high - HIGH_SURROGATES) * 0x400;
}

/**
 * Steps through a lexeme byte by byte. A byte is refused as soon as no allowed character can come of it.
 * A step leaves its result in the reader's own fields, so that a walk over many tokens allocates nothing.
 */
export class TextReader implements TextPlace {
  state = 0;
  length = 0;
  partial = 0;
  readonly lexeme: Lexeme;
  /** The most characters that any state is from acceptance. */
  readonly farthest: number;
  readonly #lengthCap: number;
  readonly #classes: number;
  readonly #byteClasses: Int32Array;

  constructor(lexeme: Lexeme) {
    const { starts, classOf, examples, distance } = lexeme.language;
    this.lexeme = lexeme;
    this.farthest = distance.reduce((most, it) => Math.max(most, it), 0);
    this.#lengthCap = lexeme.maxLength === Infinity ? lexeme.minLength : lexeme.maxLength;
    this.#classes = examples.length;
    // In free text, a byte outside ASCII is like any character that markup does not use.
    this.#byteClasses = new Int32Array(256).map((_, byte) => classOf[lastAtMost(starts, Math.min(byte, 0x80))]);
  }

  closes(state: number, length: number, partial: number, byte: number): boolean {
    const { closer, language, minLength } = this.lexeme;
    return byte === closer && partial === 0 && language.distance[state] === 0 && length >= minLength;
  }

  /** Whether the lexeme goes on with `byte`. */
  read(state: number, length: number, partial: number, byte: number): boolean {
    this.state = state;
    this.length = length;
    if (partial !== 0) return this.#continue(partial & 15, partial >>> 4, byte);
    const { encoding } = this.lexeme;
    if (encoding === "json") {
      if (byte === BACKSLASH) return this.#wait(Stage.escape, 0, 0, CODE_POINTS);
      if (byte < 0x20 || byte === 0x22) return false;
    }
    if (byte < 0x80 || encoding === "free") return this.#take(this.#byteClasses[byte]);
    const { first, end, following } = LEADS[byte];
    return this.#wait(following, byte & (0x3f >> following), first, end);
  }

  #continue(stage: number, bits: number, byte: number): boolean {
    if (stage < Stage.lastDigit) return this.#continueUtf8(stage, bits, byte);
    if (stage === Stage.escape) {
      if (byte === 0x75) return this.#wait(Stage.lastDigit + 3, 0, 0, CODE_POINTS);
      const escaped = ESCAPES.get(byte);
      return escaped !== undefined && this.#takeCodePoint(escaped);
    }
    const digit = HEX_DIGITS[byte];
    if (stage >= Stage.lowD) {
      this.partial = (bits << 4) | (stage - 1);
      return stage === Stage.lowD ? digit === 0xd : byte === (stage === Stage.lowU ? 0x75 : BACKSLASH);
    }
    if (digit < 0) return false;
    return stage < Stage.lastLowDigit
      ? this.#continueUnit(stage, bits * 16 + digit)
      : this.#continueLow(stage, bits, digit);
  }

  #continueUtf8(stage: number, before: number, byte: number): boolean {
    if ((byte & 0xc0) !== 0x80) return false;
    const bits = (before << 6) | (byte & 0x3f);
    if (stage === Stage.lastByte) return this.#takeCodePoint(bits);
    const shift = 6 * (stage - 1);
    const isOverlong = before === 0 && bits < (stage === 2 ? 0x20 : 0x10);
    return !isOverlong && this.#wait(stage - 1, bits, bits << shift, (bits + 1) << shift);
  }

  #continueUnit(stage: number, bits: number): boolean {
    const shift = 4 * (stage - Stage.lastDigit);
    const first = bits << shift;
    const end = (bits + 1) << shift;
    const firstPair = firstWith(Math.max(first, HIGH_SURROGATES));
    const endOfPairs = firstWith(Math.min(end, LOW_SURROGATES));
    if (shift === 0)
      return this.#wait(Stage.lowBackslash, firstPair, firstPair, endOfPairs) || this.#takeCodePoint(bits);
    return this.#wait(stage - 1, bits, first, end) || this.#wait(stage - 1, bits, firstPair, endOfPairs);
  }

  /** `before` is the first code point that the escape can still mean. */
  #continueLow(stage: number, before: number, digit: number): boolean {
    const shift = 4 * (stage - Stage.lastLowDigit);
    // A low surrogate's second digit is c to f, and holds two bits.
    const value = shift === 8 ? digit - 0xc : digit;
    const first = before + (value << shift);
    return (
      value >= 0 &&
      (shift === 0 ? this.#takeCodePoint(first) : this.#wait(stage - 1, first, first, first + (1 << shift)))
    );
  }

  /** Waits for the rest of a character, if one from `first` up to `end` is allowed. */
  #wait(stage: number, bits: number, first: number, end: number): boolean {
    if (first >= end || first >= CODE_POINTS) return false;
    const { starts, classOf } = this.lexeme.language;
    this.partial = (bits << 4) | stage;
    for (let range = lastAtMost(starts, first); range < starts.length && starts[range] < end; range++) {
      if (this.#after(classOf[range]) !== DEAD) return true;
    }
    return false;
  }

  #takeCodePoint(codePoint: number): boolean {
    const { starts, classOf } = this.lexeme.language;
    return this.#take(classOf[lastAtMost(starts, codePoint)]);
  }

  #take(characterClass: number): boolean {
    this.state = this.#after(characterClass);
    this.partial = 0;
    if (this.length < this.#lengthCap) this.length++;
    return this.state !== DEAD;
  }

  /** The next state, if the string can still end in time from there. */
  #after(characterClass: number): number {
    const { language, maxLength } = this.lexeme;
    const next = language.next[this.state * this.#classes + characterClass];
    return next !== DEAD && this.length + 1 + language.distance[next] <= maxLength ? next : DEAD;
  }
}
