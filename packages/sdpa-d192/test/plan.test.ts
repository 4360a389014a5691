import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { H100, RTX_4090 } from "@warpfuse/core";
import { expectFailure, expectLaunchable, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { sdpa } from "../dist/index.js";
import { randomCall } from "./randomCall.ts";

const isBuilt = sdpa.definition.kernels.isBuilt;
const sketch = (...shape) => ({ dtype: "bfloat16", shape });
const sizes = (b, h, sq, skv = sq, hkv = h) => ({
  q: sketch(b, sq, h, 192),
  k: sketch(b, skv, hkv, 192),
  v: sketch(b, skv, hkv, 128),
});

test.each([
  [512, 96, 192],
  [1024, 48, 96],
  [2048, 32, 64],
  [4096, 32, 64],
  [8192, 16, 32],
  [16384, 4, 8],
  [32768, 2, 4],
])("at %i causal tokens, %i heads take lpt and %i take lpt-l2", (tokens, fewer, more) => {
  const scheduler = (heads, causal) => sdpa.planFor(H100, sizes(1, heads, tokens), { causal }).config.scheduler;
  expect([scheduler(fewer, true), scheduler(more, true), scheduler(more, false)]).toEqual(["lpt", "lpt-l2", "natural"]);
});

test("few row tiles are split, as far as their keys allow", () => {
  const splits = (...shape) => sdpa.planFor(H100, sizes(...shape)).config.splits;
  expect([splits(1, 16, 4, 32768), splits(1, 16, 4, 1024), splits(4, 32, 128, 8192), splits(2, 8, 512)]).toEqual([
    8, 2, 1, 1,
  ]);
});

test("a long call's last wave is cut at the same row tile for either cluster, unless splits is given", () => {
  const lastWave = (config) => sdpa.planFor(H100, sizes(1, 17, 4200, 2000), { config }).launches[0].params.lastWave;
  // 17 heads have 17 pairs or 33 row tiles each, and four whole waves take 15 heads and 9 pairs.
  expect(lastWave({})).toMatchObject({ wholeWorks: 15 * 17 + 9, pieces: 2 });
  expect(lastWave({ cluster: 1 })).toMatchObject({ wholeWorks: 15 * 33 + 18, pieces: 2 });
  expect(lastWave({ splits: 1 })).toMatchObject({ wholeWorks: 17 * 17, pieces: 1 });
});

test("a cluster is refused where a mask's keys are split", () => {
  expectFailure(
    () => sdpa.planFor(H100, sizes(1, 1, 256), { causal: true, config: { cluster: 2, splits: 2 } }),
    "ERR_CONFIG",
    "config.cluster",
  );
});

test("head-major operands, and a result inside gelu-cat's, need no copy", () => {
  const headMajor = { ...sketch(1, 4608, 24, 128), strides: [24 * 4608 * 128, 128, 4608 * 128, 1] };
  const out = { ...headMajor, strides: [4608 * 15360, 15360, 128, 1] };
  expect(sdpa.planFor(H100, { q: headMajor, k: headMajor, v: headMajor }, { out: { out } }).copies).toEqual([]);
});

test.skipIf(!isBuilt).each([H100, RTX_4090])("plans fit the kernels on $name", (target) => {
  for (let seed = 0; seed < 40; seed++) {
    const { inputs, options } = randomCall(seed, ["bfloat16", "float16", "float8_e4m3fn", "mxfp8"][seed % 4]);
    expectLaunchable(sdpa, sdpa.planFor(target, inputs, options), target);
  }
});

test.skipIf(!isBuilt)("the kernel's own tile order visits every tile once, and the longest first", () => {
  const program = join(temporaryFolder(), "order");
  execFileSync("c++", ["-std=c++17", fileURLToPath(new URL("print_order.cpp", import.meta.url)), "-o", program]);
  for (const shape of [
    [1, 1, 1],
    [3, 7, 5000],
    [2, 64, 3584, 3584, 8],
    [1, 5, 32768],
  ]) {
    for (const scheduler of sdpa.knobs.scheduler.values) {
      const { launches } = sdpa.planFor(H100, sizes(...shape), { causal: true, config: { scheduler } });
      const { columns, rowTiles, group, isReversed } = launches[0].params.problem.order;
      const visits = execFileSync(program, [columns, rowTiles, group, +isReversed].map(String), { encoding: "utf8" })
        .trim()
        .split("\n");
      const every = Array.from({ length: columns * rowTiles }, (_, i) => `${i % columns} ${Math.floor(i / columns)}`);
      expect(visits.toSorted()).toEqual(every.toSorted());
      expect(visits[0]).toBe(`0 ${scheduler === "natural" ? 0 : rowTiles - 1}`);
    }
  }
});
