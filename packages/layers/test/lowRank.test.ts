import { relativeError } from "@warpfuse/core/kit";
import { floatGemm, quantizeFp8Weight } from "@warpfuse/float-gemm";
import { scaledAdd } from "@warpfuse/ops";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { LinearLayer } from "../dist/index.js";

const ROWS = 72;
const OUTPUTS = 256;
const INPUTS = 128;
const RANK = 8;
const WIDE = { outDtype: "float32" };

/** With the error that is allowed of a whole result. */
const FORMATS = [
  ["floats", (it) => new LinearLayer(it), 0.01],
  ["INT8", (it) => new LinearLayer(it, { quantize: "int8" }), 0.02],
  ["rotated INT8", (it) => new LinearLayer(it, { quantize: "int8", rotate: 64 }), 0.02],
  ["FP8 by rows", ({ weight, bias }) => new LinearLayer({ ...quantizeFp8Weight(weight), bias }), 0.06],
  ["FP8 in blocks", (it) => new LinearLayer(it, { quantize: "fp8" }), 0.06],
  ["INT4", (it) => new LinearLayer(it, { quantize: "int4" }), 0.15],
];

describeDevices("a layer with a low-rank update", (device) => {
  /** `size` is that of the update, as a share of the weights'. */
  function problem(size) {
    const randn = (seed, std, ...shape) => device.randn(shape, "bfloat16", { seed, std });
    const x = randn(1, 1, ROWS, INPUTS);
    const up = randn(2, size * RANK ** -0.5, OUTPUTS, RANK);
    const down = randn(3, INPUTS ** -0.5, RANK, INPUTS);
    const bias = randn(4, size, OUTPUTS);
    return {
      x,
      weights: { weight: randn(5, INPUTS ** -0.5, OUTPUTS, INPUTS), bias: randn(6, 1, OUTPUTS) },
      update: { up, down, bias },
      narrow: floatGemm({ a: x, weight: down }),
    };
  }

  for (const merge of [false, true]) {
    const way = merge ? "merged" : "beside";

    test.each(FORMATS)(`${way}, on %s, gives the sum and leaves the layer as it was`, async (_, make, allowed) => {
      const { x, weights, update, narrow } = problem(1);
      using layer = make(weights);
      const before = layer.forward(x);
      using updated = layer.updated(update, { merge });
      const residual = floatGemm({ a: x, ...weights }, WIDE);
      const want = floatGemm({ a: narrow, weight: update.up, bias: update.bias, residual }, WIDE);
      expect(await relativeError(updated.forward(x), want)).toBeLessThan(allowed);

      const gate = weights.bias;
      const out = residual.clone();
      updated.forward(x, { gate, residual: out, out });
      expect(await relativeError(out, scaledAdd({ x: residual, y: want, scale: gate }))).toBeLessThan(allowed);
      await expectMatch(layer.forward(x), before);
    });

    test.each(FORMATS.slice(1, 4))(`${way}, on %s, keeps an update far below a code's step`, async (_, make) => {
      const { x, weights, update, narrow } = problem(0.003);
      using layer = make(weights);
      // Between an update and none, the rounding that both share cancels.
      const [got, plain] = await Promise.all(
        [update.up, device.zeros(update.up.shape, "bfloat16")].map(async (up) => {
          using updated = layer.updated({ up, down: update.down }, { merge });
          return await updated.forward(x, WIDE).toArray();
        }),
      );
      const want = await floatGemm({ a: narrow, weight: update.up }, WIDE).toArray();
      const kept = want.reduce((sum, it, i) => sum + it * (got[i] - plain[i]), 0) / Math.hypot(...want) ** 2;
      expect(Math.abs(kept - 1)).toBeLessThan(0.15);
    });
  }
});

test("an update of another shape is refused", async () => {
  using layer = new LinearLayer({ weight: cpu.zeros([16, 32], "bfloat16") });
  const zeros = (...shape) => cpu.zeros(shape, "bfloat16");
  await expectFailure(() => layer.updated({ up: zeros(16, 4), down: zeros(4, 16) }), "ERR_SHAPE", "down");
  await expectFailure(() => layer.updated({ up: zeros(16, 8), down: zeros(4, 32) }), "ERR_SHAPE", "up");
});
