import { cpu } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { defineOp } from "../dist/index.js";
import { SignatureCache } from "../dist/op/SignatureCache.js";

/** Gives `read(options.by)`, and counts how often a call was checked. */
function reading(read) {
  const check = vi.fn(({ x }) => ({ out: x }));
  const op = defineOp({
    name: "reading",
    inputs: { x: { dtypes: ["float32"] } },
    options: { by: (value) => value },
    knobs: {},
    check,
    reference: ({ results, options }) => results.out.write([read(options.by)]),
  });
  const x = cpu.zeros([1], "float32");
  return { check, run: async (by) => (await op({ x }, { by }).toArray())[0] };
}

const nested = (value, depth) => (depth === 0 ? value : { inner: nested(value, depth - 1) });
const innermost = (it) => (it.inner === undefined ? it : innermost(it.inner));

test.each([
  ["an array", (n) => [0, n], (it) => it[1]],
  ["an array's length", (n) => Array(n).fill(0), (it) => it.length],
  ["arrays in objects", (n) => ({ axes: [[n]] }), (it) => it.axes[0][0]],
  ["a typed array", (n) => Int32Array.of(n), (it) => it[0]],
  ["a typed array's kind", (n) => (n === 1 ? Int8Array : Int16Array).of(0), (it) => it.BYTES_PER_ELEMENT],
])("%s in an option is told apart by value, and planned once for each", async (_, make, read) => {
  const { run, check } = reading(read);
  expect([await run(make(1)), await run(make(2)), await run(make(1)), await run(make(2))]).toEqual([1, 2, 1, 2]);
  expect(check).toHaveBeenCalledTimes(2);
});

test.each([
  ["a Map", (n) => new Map([["n", n]]), (it) => it.get("n")],
  ["a Date", (n) => new Date(n), Number],
  ["a deep object", (n) => nested(n, 12), innermost],
  ["a long array", (n) => [...Array(5000).fill(0), n], (it) => it.at(-1)],
  ["a tensor", (n) => Object.assign(cpu.zeros([1], "int8"), { n }), (it) => it.n],
])("%s in an option never gets another's plan", async (_, make, read) => {
  const { run } = reading(read);
  expect([await run(make(1)), await run(make(2))]).toEqual([1, 2]);
});

test("changing an array after a call leaves that call's plan alone", async () => {
  const { run } = reading((it) => it[0]);
  const by = [1];
  await run(by);
  by[0] = 2;
  expect([await run([1]), await run(by)]).toEqual([1, 2]);
});

test("ever-changing signatures push old plans out, and a few hundred do not", () => {
  const cache = new SignatureCache();
  const plansMade = (count) =>
    Array.from({ length: count }, (_, n) => cache.slotFor({}, { n }, []))
      .filter((it) => !it.value)
      .map((it) => Object.assign(it, { value: 1 })).length;
  expect([plansMade(200), plansMade(200), plansMade(1000) < 1000, plansMade(200)]).toEqual([200, 0, true, 200]);
});
