// Damaged copies of a JSON value, for the fuzz tests of the packages that read models and requests.
import { WarpfuseError } from "@warpfuse/core";
import fc from "fast-check";

const DEEP = 10_000;

/** As text, because JSON.stringify writes neither 1e999 nor such depths. `undefined` takes the value out. */
const ODD_VALUES = [
  undefined,
  ..."null true false 0 -1 1 2 3 8 0.5 1e-320 -1e308 1e308 1e999 1024 1048576 4294967296 9007199254740984".split(" "),
  '""',
  '"8"',
  '"__proto__"',
  '"constructor"',
  '"\\ud800\\u0000"',
  `"${"x".repeat(1500)}"`,
  "[]",
  "[null]",
  "[[1]]",
  "{}",
  '{"toString":1,"valueOf":1}',
  '{"__proto__":{"length":1e9}}',
  '{"length":1e9}',
  "[".repeat(DEEP) + "]".repeat(DEEP),
  `${'{"a":'.repeat(DEEP)}1${"}".repeat(DEEP)}`,
];

type Edit = readonly [path: string, text: string | undefined];

export interface Mutation {
  readonly text: string;
  /** The edits, for a failure's message. */
  readonly label: string;
}

const isTree = (value: unknown): value is object => typeof value === "object" && value !== null;

function pathsIn(value: unknown, at = ""): string[] {
  return [at, ...Object.entries(isTree(value) ? value : {}).flatMap(([key, it]) => pathsIn(it, `${at}/${key}`))];
}

function mutated(json: unknown, edits: readonly Edit[]): Mutation {
  const texts = new Map(edits);
  function written(value: unknown, at: string): string | undefined {
    if (texts.has(at)) return texts.get(at);
    if (!isTree(value)) return JSON.stringify(value);
    const parts = Object.entries(value).flatMap(([key, it]) => {
      const text = written(it, `${at}/${key}`);
      return text === undefined ? [] : Array.isArray(value) ? text : `${JSON.stringify(key)}:${text}`;
    });
    return Array.isArray(value) ? `[${parts}]` : `{${parts}}`;
  }
  return { text: written(json, "") ?? "", label: edits.map(([at, it]) => `${at} = ${it?.slice(0, 30)}`).join(", ") };
}

const editsOf = (json: unknown): Edit[] => pathsIn(json).flatMap((at) => ODD_VALUES.map((it): Edit => [at, it]));

/** Each odd value in each place. */
export function* everyMutation(json: unknown): Generator<Mutation> {
  for (const edit of editsOf(json)) yield mutated(json, [edit]);
}

/** `count` seeded ones, with odd values in one place or two. */
export function* someMutations(json: unknown, count: number): Generator<Mutation> {
  const edits = fc.array(fc.constantFrom(...editsOf(json)), { minLength: 1, maxLength: 2 });
  for (const it of fc.sample(edits, { seed: 1, numRuns: count, unbiased: true })) yield mutated(json, it);
}

/** A copy for each key at any depth, in which that key has one more letter. */
export function* misspellings(json: unknown, at = ""): Generator<{ value: unknown; path: string }> {
  const entries = Object.entries(isTree(json) ? json : {});
  for (const [i, [key, part]] of entries.entries()) {
    const replaced = (name: string, value: unknown): unknown =>
      Array.isArray(json) ? json.with(i, value) : Object.fromEntries(entries.with(i, [name, value]));
    if (!Array.isArray(json)) yield { value: replaced(`${key}x`, part), path: `${at}/${key}` };
    for (const { value, path } of misspellings(part, `${at}/${key}`)) yield { value: replaced(key, value), path };
  }
}

/** `count` seeded copies of a file, each with a few bytes replaced, and a quarter of them cut short. */
export function damagedFiles(file: Uint8Array, count: number): Buffer[] {
  const place = fc.nat(file.length - 1);
  const damage = fc.record({
    edits: fc.array(fc.tuple(place, fc.oneof(fc.nat(255), fc.constantFrom(0, 127, 255))), { maxLength: 3 }),
    end: fc.oneof({ arbitrary: fc.constant(file.length), weight: 3 }, place),
  });
  return fc.sample(damage, { seed: 1, numRuns: count, unbiased: true }).map(({ edits, end }) => {
    const copy = Buffer.from(file);
    for (const [at, byte] of edits) copy[at] = byte;
    return copy.subarray(0, end);
  });
}

/** The mutations that `read` neither takes nor refuses with a WarpfuseError of modest length. It must refuse some. */
export async function unclearFailures(
  mutations: Iterable<Mutation>,
  read: (text: string) => unknown,
): Promise<string[]> {
  const unclear: string[] = [];
  let refused = 0;
  for (const { text, label } of mutations) {
    try {
      await read(text);
    } catch (error) {
      if (error instanceof WarpfuseError && error.message.length < 2000) refused++;
      else unclear.push(`${label}: ${String(error).slice(0, 200)}`);
    }
  }
  return refused > 0 ? unclear : [...unclear, "nothing was refused"];
}
