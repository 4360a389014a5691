import { H100, RTX_4090 } from "@warpfuse/core";
import { expectFailure, expectLaunchable } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { quantizeMxfp8, swigluMxfp8, swigluMxfp8Backward } from "../dist/index.js";

const sketch = (shape, dtype = "bfloat16") => ({ dtype, shape });

test.each([
  [128, 128, "both", "32x32"],
  [4096, 2048, "colwise", "64x64"],
  [16384, 7168, "both", "128x128"],
  [4096, 7168, "rowwise", "8x128"],
  [16384, 7168, "rowwise", "16x128"],
])("%i x %i, %s, takes one launch of %s tiles where no table applies", (m, k, layout, tile) => {
  const plan = swigluMxfp8.planFor(RTX_4090, { x: sketch([m, 2 * k]) }, { layout });
  expect(plan).toMatchObject({ config: { tile }, copies: [], launches: [{}] });
});

test("leading axes need no copy, and are planned as their matrix", () => {
  const planOf = (...shape) =>
    swigluMxfp8.planFor(H100, { x: sketch(shape) }, { layout: "both", scaleLayout: "linear" });
  const { config, launches } = planOf(16384, 14336);
  expect(planOf(4, 4096, 14336)).toMatchObject({ config, copies: [], launches: [{ grid: launches[0].grid }] });
});

test("an odd row count needs no copy", () => {
  expect(swigluMxfp8.planFor(H100, { x: sketch([1001, 64]) }, { layout: "both" }).copies).toEqual([]);
});

test("a tile that cannot serve the layout is refused", () => {
  const options = { layout: "both", config: { tile: "8x128" } };
  expectFailure(
    () => swigluMxfp8.planFor(H100, { x: sketch([4, 64]) }, options),
    "ERR_CONFIG",
    "32x32, 64x64 or 128x128",
  );
});

test.skipIf(!swigluMxfp8.definition.kernels.isBuilt).each([H100, RTX_4090])(
  "plans fit the kernels on $name",
  (target) => {
    for (const layout of ["rowwise", "colwise", "both"]) {
      const inputs = { x: sketch([131_200, 16384]), grad: sketch([131_200, 8192]) };
      expectLaunchable(swigluMxfp8Backward, swigluMxfp8Backward.planFor(target, inputs, { layout }), target);
      expectLaunchable(
        quantizeMxfp8,
        quantizeMxfp8.planFor(target, { x: sketch([2 ** 24, 32], "float32") }, { layout }),
        target,
      );
    }
  },
);
