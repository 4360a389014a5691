import { cpu } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { quantizeLinear } from "../dist/index.js";
import { quantizeInBands } from "../dist/layer/quantizeInBands.js";

const bytesOf = async ({ weight, weightScale }) => Buffer.concat([await weight.toBytes(), await weightScale.toBytes()]);

test.each([
  [768, 256],
  [771, undefined],
])("bands of %i columns give the same layer, let other work run, and leak nothing", async (columns, rotate) => {
  using weight = cpu.randn([1000, columns], "bfloat16", { seed: 1 });
  using whole = quantizeLinear({ weight }, { rotate });
  const before = cpu.memory().liveBytes;
  let hasTurned = false;
  setImmediate(() => (hasTurned = true));
  const banded = await quantizeInBands(weight, rotate);
  expect([hasTurned, banded.rotate]).toEqual([true, rotate]);
  expect((await bytesOf(banded)).equals(await bytesOf(whole))).toBe(true);
  banded.dispose();
  expect(cpu.memory().liveBytes).toBe(before);
});
