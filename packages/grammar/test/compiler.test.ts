import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { GrammarCompiler } from "../dist/index.js";
import { StateMemory } from "../dist/matching/StateMemory.js";
import { checkRandomSchemas } from "../testing/checkRandomSchemas.ts";
import { madeUpVocabulary } from "../testing/madeUpVocabulary.ts";
import { isSet, Speaker } from "../testing/Speaker.ts";
import { after, compiler, STOP, seeds, speaker, vocabulary } from "./small.ts";

const byte = (character) => character.charCodeAt(0);
const allowedIds = (matcher) => {
  const mask = speaker.maskOf(matcher);
  return seeds(vocabulary.tokens.length).filter((id) => isSet(mask, id));
};
const without = (missing) => ({ ...vocabulary, tokens: vocabulary.tokens.with(missing, new Uint8Array()) });

describe("a matcher", () => {
  const schema = { type: "array", items: { type: "integer" } };

  test("stays where it is when it refuses a token", async () => {
    const matcher = await after({ schema }, "[1");
    const before = allowedIds(matcher);
    expect([matcher.accept(byte("a")), matcher.accept(STOP), matcher.canEnd]).toEqual([false, false, false]);
    expect(allowedIds(matcher)).toEqual(before);
  });

  test("forks and rolls back", async () => {
    const matcher = await after({ schema }, "[1");
    const before = allowedIds(matcher);
    const fork = matcher.fork();
    expect([fork.accept(byte("]")), fork.canEnd, fork.accept(STOP), fork.accept(STOP)]).toEqual([
      true,
      true,
      true,
      true,
    ]);
    expect(allowedIds(fork)).toEqual([STOP]);
    expect(allowedIds(matcher)).toEqual(before);
    fork.rollback(3);
    expect(allowedIds(fork)).toEqual(before);
    expectFailure(() => fork.rollback(3), "ERR_ARGUMENT", "from 0 to 2");
  });

  test("fills one row of a larger buffer", async () => {
    const matcher = await after({ schema }, "[");
    const words = compiler.maskWords;
    const rows = new Uint32Array(3 * words).fill(7);
    matcher.fillMask(rows.subarray(words, 2 * words));
    const untouched = new Array(words).fill(7);
    expect([...new Int32Array(rows.buffer)]).toEqual([...untouched, ...speaker.maskOf(matcher), ...untouched]);
    expectFailure(() => matcher.fillMask(rows), "ERR_ARGUMENT", `of ${words} words`);
    expectFailure(() => matcher.accept(1500), "ERR_ARGUMENT", "from 0 to 1499");
  });

  test("gives up on a schema that takes too much work, and others go on", async () => {
    using large = new GrammarCompiler(madeUpVocabulary(40_000, 0.02));
    const anyOf = seeds(400).map((i) => ({ type: "string", pattern: `^[^q${String.fromCodePoint(0x4e00 + i)}]*$` }));
    const [heavy, light] = await Promise.all(
      [{ anyOf }, { type: "string" }].map(async (it) => (await large.compile({ schema: it })).matcher()),
    );
    const mask = new Int32Array(large.maskWords);
    expect([heavy.accept(byte('"')), light.accept(byte('"'))]).toEqual([true, true]);
    expectFailure(() => heavy.fillMask(mask), "ERR_ARGUMENT", "limit of work");
    light.fillMask(mask);
    expect(isSet(mask, byte("q"))).toBe(true);
  });

  test("goes on when its compiler has dropped all that it knew", async () => {
    const own = new GrammarCompiler(vocabulary);
    const matcher = (await own.compile({ schema })).matcher();
    expect([..."[1"].every((it) => matcher.accept(byte(it)))).toBe(true);
    const before = allowedIds(matcher);
    own.dispose();
    expect(allowedIds(matcher)).toEqual(before);
    expect([...",2]"].every((it) => matcher.accept(byte(it))) && matcher.canEnd).toBe(true);
  });
});

test.each([
  ["a large automaton", [30, 80, 10, 20], [80]],
  ["the oldest automaton", [10, 21, 22, 23, 24, 30], [10]],
])("%s gives way when memory is full", (_, sizes, expected) => {
  const memory = new StateMemory();
  const forgotten = [];
  for (const mebibytes of sizes) {
    memory.add({ forget: () => forgotten.push(mebibytes) }, mebibytes * 2 ** 20);
    memory.trim();
  }
  expect(forgotten).toEqual(expected);
});

describe("a compiler", () => {
  test("does not keep a usual schema waiting behind a slow one", async () => {
    const order = [];
    const slow = compiler.compile({ schema: { pattern: "(?:b{1000}){100000}" } }).catch(() => order.push("slow"));
    await compiler.compile({ schema: { const: "usual" } }).then(() => order.push("usual"));
    await slow;
    expect(order).toEqual(["usual", "slow"]);
  });

  test("lets one caller leave a compilation that another still waits for", async () => {
    const leaving = new AbortController();
    const constraint = { schema: { const: "shared" } };
    const [left, stayed] = [compiler.compile(constraint, { signal: leaving.signal }), compiler.compile(constraint)];
    leaving.abort(new Error("left"));
    await expect(left).rejects.toThrow("left");
    expect(speaker.canSay(await stayed, '"shared"')).toBe(true);
  });

  test("compiles again what every caller had left", async () => {
    const leaving = new AbortController();
    const constraint = { schema: { const: "again" } };
    const left = compiler.compile(constraint, { signal: leaving.signal });
    leaving.abort(new Error("left"));
    await expect(left).rejects.toThrow("left");
    expect(speaker.canSay(await compiler.compile(constraint), '"again"')).toBe(true);
  });

  test("fails what is under way when it is disposed", async () => {
    const own = new GrammarCompiler(vocabulary);
    const underWay = own.compile({ schema: true });
    await new Promise(setImmediate);
    own.dispose();
    await expectFailure(underWay, "ERR_DISPOSED", "disposed");
    await expectFailure(own.compile({ schema: true }), "ERR_DISPOSED", "disposed");
  });

  test.each([
    [{}, "needs a schema or tools"],
    [{ schemas: {} }, '"schemas" is unknown'],
    [{ schema: {}, toolChoice: "required" }, "there are no tools"],
    [{ tools: [{ name: "a" }], toolChoice: { name: "b" } }, 'no tool is named "b"'],
    [{ tools: [{ name: "a" }, { name: "a" }] }, 'two tools are named "a"'],
    [{ tools: [{ name: "a" }], callFormat: "json" }, "callFormat must be"],
    [{ tools: [{ name: "a", strict: true, parameters: { type: "string" } }] }, "must be an object"],
    [{ schema: { maximum: Number.NaN } }, 'a schema must be JSON: "maximum" is NaN'],
  ])("refuses %j", (constraint, message) => expectFailure(compiler.compile(constraint), "ERR_ARGUMENT", message));
});

describe("a vocabulary", () => {
  test("needs a stop token and the bytes of markup", () => {
    expectFailure(() => new GrammarCompiler({ ...vocabulary, stopTokens: [] }), "ERR_ARGUMENT", "no stop token");
    expectFailure(() => new GrammarCompiler(without(byte("{"))), "ERR_ARGUMENT", "byte 0x7b");
  });

  test("that lacks a byte is never led to a character that needs it", async () => {
    using own = new GrammarCompiler(without(0xc3));
    const matcher = (await own.compile({ schema: { pattern: "^(?:aé|b)$" } })).matcher();
    expect([...'"ab'].map((it) => matcher.accept(byte(it)))).toEqual([true, false, true]);
    await expectFailure(own.compile({ schema: { const: "é" } }), "ERR_ARGUMENT", "no value can be written");
  });

  test("of single bytes is enough", async () => {
    const bytes = {
      tokens: [...vocabulary.tokens.slice(0, 256), new Uint8Array()],
      stopTokens: [256],
      controlTokens: [],
    };
    using own = new GrammarCompiler(bytes);
    expect((await checkRandomSchemas(own, new Speaker(bytes), seeds(10), 0.1)).walks).toBeGreaterThan(20);
  });
});
