import { autotune, defineOp, H100, RTX_4090 } from "@warpfuse/core";
import { cpu, describeGpu, expectLaunchable, temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { geluCat } from "../dist/index.js";

const sketch = (shape, more = {}) => ({ dtype: "bfloat16", shape, ...more });
const flux = {
  attention: sketch([2, 4608, 3072]),
  mlp: sketch([2, 4608, 12288], { strides: [4608 * 21504, 21504, 1] }),
};

test("a slice of Flux's projection runs in vectors, without a copy", () => {
  expect(geluCat.planFor(H100, flux)).toMatchObject({ program: "vector", copies: [] });
});

test("odd widths and unaligned views run as scalars; only sparse rows are copied", () => {
  const planWith = (mlp) => geluCat.planFor(H100, { attention: sketch([4, 8]), mlp });
  expect(planWith(sketch([4, 63]))).toMatchObject({ program: "scalar", copies: [] });
  expect(planWith(sketch([4, 64], { alignment: 2 }))).toMatchObject({ program: "scalar", copies: [] });
  expect(planWith(sketch([4, 64], { strides: [1, 4] }))).toMatchObject({
    program: "vector",
    copies: [{ operand: "mlp" }],
  });
});

test("attention that is in place is not moved", () => {
  const out = cpu.empty([4, 40], "bfloat16");
  const { launches } = geluCat.planFor(H100, { attention: out.narrow(1, 0, 8), mlp: sketch([4, 32]) }, { out });
  expect(launches[0].params).toMatchObject({ attentionWidth: 0, count: 16 });
});

test.skipIf(!geluCat.definition.kernels.isBuilt).each([H100, RTX_4090])("plans fit the kernels on $name", (target) => {
  const odd = sketch([2 ** 32, 1], { dtype: "float16" });
  for (const inputs of [flux, { attention: odd, mlp: odd }])
    expectLaunchable(geluCat, geluCat.planFor(target, inputs), target);
});

describeGpu("autotune", (gpu) => {
  test("rejects faster configs whose bits differ [large]", async () => {
    vi.stubEnv("WARPFUSE_CACHE_DIR", temporaryFolder());
    const faulty = defineOp({
      ...geluCat.definition,
      plan(call, planner) {
        const program = geluCat.definition.plan(call, planner);
        const [right] = program.launches;
        const launches = program.config.waves === 64 ? Array(20).fill(right) : [{ ...right, kernel: "float16.vector" }];
        return { ...program, launches };
      },
    });
    const x = gpu.randn([64, 64], "bfloat16");
    const { rows } = await autotune(() => faulty({ attention: x, mlp: x }));
    vi.unstubAllEnvs();
    expect(rows).toMatchObject([{ config: { waves: 64 }, candidates: 5, rejected: [{}, {}, {}, {}] }]);
  });
});
