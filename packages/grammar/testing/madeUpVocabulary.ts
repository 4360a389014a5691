import type { Vocabulary } from "../dist/index.js";
import { Random } from "./Random.ts";

const TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<function=", "<parameter=", "</parameter>"];
const PUNCTUATION = [...'"""{}[]::,,  \n\n\t\\<>/=.-_@()', "\\n", "\\u00e9", "\\ud83d", "true", "null", "0", "7", "a"];
const letters = (first: number, count: number): string[] =>
  Array.from({ length: count }, (_, i) => String.fromCodePoint(first + i));
const LATIN = letters(0x61, 26);
const SCRIPTS = [
  letters(0x4e00, 3000),
  letters(0x430, 32),
  letters(0x627, 20),
  letters(0xe01, 40),
  letters(0x1f600, 40),
];

function madeUpToken(random: Random, punctuationShare: number): Buffer {
  const run = (alphabet: readonly string[], most: number): string =>
    random.pick(alphabet) + random.some(most - 1, () => random.pick(alphabet)).join("");
  if (random.chance(punctuationShare)) return Buffer.from(run(PUNCTUATION, 5));
  const before = random.pick([" ", " ", " ", " ", "", "", "", ".", "_"]);
  if (random.chance(0.55)) {
    const word = run(LATIN, 11);
    return Buffer.from(before + (random.chance(0.3) ? word[0].toUpperCase() + word.slice(1) : word));
  }
  const bytes = Buffer.from(before.replace(/[._]/, "") + run(random.pick(SCRIPTS), 6));
  return random.chance(punctuationShare / 3) ? bytes.subarray(random.below(2), -1) : bytes;
}

/**
 * Every byte, and tokens that are hard on a grammar: they cross the ends of strings, escapes and characters.
 * The last three ids are a stop token, a control token and padding.
 */
export function madeUpVocabulary(size: number, punctuationShare: number): Vocabulary {
  const random = new Random(size);
  const tokens = new Map<string, Uint8Array>();
  const add = (token: Buffer): unknown => tokens.set(token.toString("latin1"), token);
  for (let byte = 0; byte < 256; byte++) add(Buffer.of(byte));
  for (const tag of TAGS) add(Buffer.from(tag));
  for (const length of [2, 3, 4, 8, 16, 32, 128]) add(Buffer.alloc(length, " "));
  for (const digits of ["00", "10", "25", "999", "123"]) add(Buffer.from(digits));
  while (tokens.size < size - 3) {
    const token = madeUpToken(random, punctuationShare);
    if (token.length > 0) add(token);
  }
  return {
    tokens: [...tokens.values(), Buffer.from("<|end|>"), Buffer.from("<|start|>"), new Uint8Array()],
    stopTokens: [size - 3],
    controlTokens: [size - 2],
  };
}
