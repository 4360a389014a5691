import { H100 } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { floatGemm, quantizeFp8, swigluFp8 } from "../dist/index.js";
import { on, operands } from "./operands.ts";

describeDevices("swigluFp8", (device) => {
  test.each([
    [3, 256, 128, "contiguous"],
    [65, 512, 256, "padded"],
    [137, 768, 384, "permuted"],
    [300, 256, 2048, "unaligned"],
  ])("gives the codes of the FP32 result at %i x %i x %i, %s", async (m, n, k, placement) => {
    const inputs = { ...operands("FP8 by blocks", m, n, k), bias: cpu.randn([n], "bfloat16", { seed: 3 }) };
    inputs.aScale.select(0, 1).fill(NaN);
    const got = await runGuarded(device, swigluFp8, { inputs, options: {} }, placement);
    const { launches, config } = swigluFp8.planFor(H100, inputs);
    expect([launches.length, config]).toEqual([m > 64 ? 1 : 2, {}]);

    const x = floatGemm(on(device, inputs), { activation: "swiglu", outDtype: "float32" });
    const want = quantizeFp8({ x }, { block: 128 });
    const [scales, wantedScales] = await Promise.all([got.scale.toArray(), want.scale.toArray()]);
    for (const [i, it] of scales.entries()) {
      if (Math.floor(i / (n / 256)) === 1) expect(it).toBeNaN();
      else expect(it / wantedScales[i]).toBeCloseTo(1, 5);
    }
    // Another cut of the depth may move a value across a rounding boundary.
    await expectMatch(got.data.cast("float32"), want.data.cast("float32"), { rowError: 0.01 });
  });
});

test("swigluFp8 refuses row scales, and halves that are not whole blocks", () => {
  expectFailure(() => swigluFp8(operands("FP8 by rows", 4, 256, 128)), "ERR_SHAPE", "aScale must have shape");
  expectFailure(() => swigluFp8(operands("FP8 by blocks", 4, 384, 128)), "ERR_SHAPE", "multiple of 256");
});
