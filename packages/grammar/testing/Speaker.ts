import assert from "node:assert/strict";
import type { Grammar, Matcher, Vocabulary } from "../dist/index.js";
import type { Random } from "./Random.ts";

const MOST_TOKENS = 20_000;

export function isSet(mask: Int32Array, id: number): boolean {
  return (mask[id >>> 5] & (1 << (id & 31))) !== 0;
}

/** Plays a model's part: it writes what a grammar's masks allow. */
export class Speaker {
  readonly #vocabulary: Vocabulary;
  readonly #mask: Int32Array;
  /** By their bytes as Latin-1. */
  readonly #ids = new Map<string, number>();
  readonly #longest: number;
  readonly #singleBytes: number[];
  readonly #closers: number[];

  constructor(vocabulary: Vocabulary) {
    const { tokens, stopTokens, controlTokens } = vocabulary;
    this.#vocabulary = vocabulary;
    this.#mask = new Int32Array(Math.ceil(tokens.length / 32));
    const textless = new Set([...stopTokens, ...controlTokens]);
    for (const [id, it] of tokens.entries())
      if (!textless.has(id)) this.#ids.set(Buffer.from(it).toString("latin1"), id);
    const spelt = (test: RegExp): number[] => [...this.#ids].filter(([it]) => test.test(it)).map(([, id]) => id);
    this.#longest = [...this.#ids.keys()].reduce((most, it) => Math.max(most, it.length), 0);
    this.#singleBytes = spelt(/^[\s\S]$/);
    this.#closers = [...stopTokens, ...spelt(/^(?:["\]}@.\n]|<\/(?:think|parameter)>|<tool_call>)$/)];
  }

  maskOf(matcher: Matcher): Int32Array {
    matcher.fillMask(this.#mask.fill(-1));
    return this.#mask;
  }

  /** The longest tokens that spell `text`, or with `random` any that do. */
  tokenize(text: string | Uint8Array, random?: Random): number[] {
    const bytes = Buffer.from(text).toString("latin1");
    const ids: number[] = [];
    for (let at = 0; at < bytes.length; ) {
      const starts: string[] = [];
      for (let end = at + 32; end > at; end--) {
        if (Math.min(end, bytes.length) - at > this.#longest) continue;
        const start = bytes.slice(at, end);
        if (this.#ids.has(start)) starts.push(start);
      }
      const token = random?.pick(starts) ?? starts[0];
      ids.push(this.#ids.get(token) as number);
      at += token.length;
    }
    return ids;
  }

  /** Whether `text` is a whole reply. */
  canSay(grammar: Grammar, text: string | Uint8Array, random?: Random): boolean {
    const matcher = grammar.matcher();
    return [...this.tokenize(text, random), this.#vocabulary.stopTokens[0]].every((id) => {
      const isAllowed = isSet(this.maskOf(matcher), id);
      assert.equal(matcher.accept(id), isAllowed, `the mask and accept differ on token ${id} of ${text}`);
      return isAllowed;
    });
  }

  /** A reply of random tokens. The longer it grows, the more it likes those that close something. */
  babble(grammar: Grammar, random: Random, onStep?: (matcher: Matcher) => void): Buffer {
    const { tokens, stopTokens, controlTokens } = this.#vocabulary;
    const matcher = grammar.matcher();
    const said: Uint8Array[] = [];
    while (said.length < MOST_TOKENS) {
      onStep?.(matcher);
      const mask = this.maskOf(matcher);
      const closers = random.chance(Math.min(0.1 + said.length / 400, 0.8)) ? this.#closers : [];
      const liked = [closers, random.chance(0.4) ? this.#singleBytes : []].map((it) =>
        it.filter((id) => isSet(mask, id)),
      );
      const choices = liked.find((it) => it.length > 0);
      const id = choices ? random.pick(choices) : anyAllowed(mask, random);
      if (id === undefined || !matcher.accept(id))
        assert.fail(`a dead end at token ${id} after ${Buffer.concat(said)}`);
      if (stopTokens.includes(id)) return Buffer.concat(said);
      if (!controlTokens.includes(id)) said.push(tokens[id]);
    }
    assert.fail(`no end to ${Buffer.concat(said).subarray(-200)}`);
  }

  /** Checks every bit of the mask against `accept`, which finds its answer in another way. */
  checkMask(matcher: Matcher): void {
    const mask = this.maskOf(matcher);
    const { tokens } = this.#vocabulary;
    for (let id = 0; id < 32 * mask.length; id++) {
      const isAccepted = id < tokens.length && matcher.fork().accept(id);
      if (isSet(mask, id) !== isAccepted)
        assert.fail(`the mask is wrong for token ${id}, ${Buffer.from(tokens[id] ?? [])}`);
    }
  }
}

function anyAllowed(mask: Int32Array, random: Random): number | undefined {
  const words = [...mask.keys()].filter((word) => mask[word] !== 0);
  const first = 32 * random.pick(words);
  return random.pick(
    Array.from({ length: 32 }, (_, bit) => first + bit).filter((id) => words.length > 0 && isSet(mask, id)),
  );
}
