import { test } from "vitest";
import type { OpMembers } from "../dist/index.js";
import { type Arguments, callForResults, mapTensors, plainReference, type Tolerance } from "../dist/kit.js";
import { describeDevices } from "./devices.ts";
import { expectMatch } from "./expectations.ts";
import { runGuarded } from "./GuardedMemory.ts";
import { type Chooser, seeded } from "./seeded.ts";

const SEEDS = [0, 1, 2, 3, 4, 5, 6, 7];

/** Runs calls of random shapes, made on the CPU, with random strides and offsets, against the plain reference. */
export function testRandomCalls(
  op: OpMembers,
  make: (choose: Chooser) => Arguments,
  tolerances: Readonly<Record<string, Tolerance>> = {},
): void {
  describeDevices(`${op.name} on random shapes and layouts`, (device) => {
    test.each(SEEDS)("seed %i", async (seed) => {
      const { inputs: made, options } = make(seeded(seed));
      const inputs = mapTensors(made, (it) => it.clone());
      const got = await runGuarded(device, op, { inputs, options }, seed);
      const want = { ...inputs, ...callForResults(plainReference(op), { inputs, options }) };
      for (const [name, result] of Object.entries(got)) await expectMatch(result, want[name], tolerances[name], name);
    });
  });
}
