import { cpu, GuardedMemory } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { mismatch } from "../dist/kit.js";

const row = (values, dtype = "float32") => cpu.tensor(values, [values.length], dtype);

test.each([
  [[0, NaN], [0, NaN], {}, undefined],
  [[-0], [0], {}, "element 0 is -0, expected 0"],
  [[1.5], [1], { absError: 0.4 }, "element 0 is 1.5, expected 1"],
  [[0], [-Infinity], { absError: 0.4 }, "element 0 is 0, expected -Infinity"],
  [[3, 4.5], [3, 4], { rowError: 0.11 }, undefined],
  [[3, 4.5], [3, 4], { rowError: 0.09 }, "row 0 is off by 0.1, allowed 0.09"],
  [[NaN], [1], { rowError: 1 }, "row 0 is off by NaN, allowed 1"],
  [[1, 1.01], [1, 1], { rowError: 1, flips: 0.4 }, "1 of 2 values are not the nearest BF16"],
])("%j against %j within %j", async (got, want, tolerance, fault) => {
  expect(await mismatch(row(got), row(want), tolerance)).toBe(fault);
});

test("a guard band notices a write past the end", async () => {
  using memory = new GuardedMemory(cpu);
  const tensor = memory.allocate("x", [4], "int8");
  tensor.alias(tensor.region.layout, 1).fill(0);
  await expect(memory.expectIntact()).rejects.toThrow("outside x");
});
