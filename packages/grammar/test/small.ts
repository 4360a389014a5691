import { afterAll, expect } from "vitest";
import { GrammarCompiler } from "../dist/index.js";
import { madeUpVocabulary } from "../testing/madeUpVocabulary.ts";
import { Speaker } from "../testing/Speaker.ts";

export const vocabulary = madeUpVocabulary(1500, 0.4);
export const compiler = new GrammarCompiler(vocabulary);
export const speaker = new Speaker(vocabulary);
export const [STOP, CONTROL, PADDING] = [1497, 1498, 1499];
afterAll(() => compiler.dispose());

export const seeds = (count, first = 0) => Array.from({ length: count }, (_, i) => first + i);

export async function expectReplies(constraint, allowed, forbidden = []) {
  const grammar = await compiler.compile(constraint);
  expect(allowed.filter((it) => !speaker.canSay(grammar, it))).toEqual([]);
  expect(forbidden.filter((it) => speaker.canSay(grammar, it))).toEqual([]);
}

export function expectValues(schema, allowed, forbidden = []) {
  const spelt = (values) => values.map((it) => JSON.stringify(it));
  return expectReplies({ schema }, spelt(allowed), spelt(forbidden));
}

/** A matcher that has read `text`. */
export async function after(constraint, text) {
  const matcher = (await compiler.compile(constraint)).matcher();
  for (const id of speaker.tokenize(text)) expect(matcher.accept(id)).toBe(true);
  return matcher;
}
