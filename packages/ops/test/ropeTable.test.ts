import { loadTensors } from "@warpfuse/core";
import { cpu, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { readRopeScaling, ropeTable } from "../dist/index.js";

// From tools/oracle/make_rope_cases.py.
const { tensors, metadata } = await loadTensors(new URL("ropeTables.safetensors", import.meta.url), { device: cpu });
const { positions, cases } = JSON.parse(metadata.cases);
const YARN = cases.deepseek.scaling;

test("each axis has its own frequencies", async () => {
  const { sin } = ropeTable(cpu, [[1, 2]], { axes: [2, 4], theta: 100 });
  expect([...(await sin.toArray())]).toEqual([1, 2, 0.2].map((it) => Math.fround(Math.sin(it))));
});

test.each(Object.entries(cases))(
  "the %s scaling gives transformers' table and MLA scale",
  async (name, { scaling, theta, scale }) => {
    const table = ropeTable(cpu, positions, { axes: [64], theta, ropeScaling: scaling });
    for (const [row, position] of positions.entries()) {
      // transformers rounds each frequency and each angle to FP32.
      const absError = 1e-6 + position * 2 ** -22;
      for (const it of ["cos", "sin"])
        await expectMatch(
          table[it].select(0, row),
          tensors[`${name}.${it}`].select(0, row),
          { absError },
          `${it} at ${position}`,
        );
    }
    expect(192 ** -0.5 * readRopeScaling(scaling).scoreGain).toBeCloseTo(scale, 12);
  },
);

test.each([
  [{ axes: [2, 4] }, "each position must be 2 numbers"],
  [{ theta: Infinity }, "theta must be positive"],
  [{ ropeScaling: "yarn" }, "ropeScaling must be an object"],
  [{ ropeScaling: { type: "dynamic", factor: 2 } }, /rope_type must be .*"yarn", but is "dynamic"/],
  [{ ropeScaling: { factor: 2 } }, '"factor" is unknown in ropeScaling'],
  [{ ropeScaling: { type: "yarn", factor: 4 } }, "original_max_position_embeddings must be a positive number"],
  [{ ropeScaling: { ...YARN, factor: "40" } }, "factor must be a positive number"],
  [{ ropeScaling: { ...YARN, beta_slow: 64 } }, "beta_fast must be at least beta_slow"],
  [{ ropeScaling: { ...YARN, partial_rotary_factor: 0.25 } }, "partial_rotary_factor is not applied"],
  [{ ropeScaling: { ...YARN, rope_theta: 5e4 }, theta: 1e4 }, "rope_theta of 50000"],
  [{ ropeScaling: YARN, axes: [32, 32] }, "axes must be one size"],
])("%j is refused", (options, message) => {
  expectFailure(() => ropeTable(cpu, [1], { axes: [64], ...options }), "ERR_ARGUMENT", message);
});

test("a table past the limit, and a surplus argument, are refused", () => {
  expectFailure(
    () => ropeTable(cpu, Array(2 ** 13 + 1).fill(0), { axes: [2 ** 16] }),
    "ERR_SHAPE",
    "at most 2^28 angles",
  );
  expectFailure(() => ropeTable(cpu, [1], { axes: [64] }, YARN), "ERR_ARGUMENT", "takes 3 arguments");
});
