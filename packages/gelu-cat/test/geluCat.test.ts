import {
  collectGarbage,
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  GuardedMemory,
  runGuarded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { firstSightCheck } from "../dist/firstSight.js";
import { geluCat } from "../dist/index.js";

testCaseFiles(new URL("cases/", import.meta.url), { geluCat });

const random = (shape, seed, dtype = "bfloat16") => cpu.randn(shape, dtype, { seed, std: 3 });

describeDevices("geluCat", (device) => {
  test.each([
    [[3, 5], 64, 136],
    [[], 8, 8],
    [[700], 0, 24],
    [[700], 24, 0],
    [[9], 3, 8],
  ])("handles leading shape %j with widths %i and %i", async (leading, a, f) => {
    const inputs = { attention: random([...leading, a], 1), mlp: random([...leading, f], 2) };
    await expectMatch((await runGuarded(device, geluCat, { inputs }, "padded")).out, geluCat(inputs));
  });

  test.each(["padded", "unaligned", "permuted"])("leaves attention where it is in a %s out", async (placement) => {
    using memory = new GuardedMemory(device);
    const attention = random([7, 16], 1);
    const mlp = random([7, 40], 2);
    const out = memory.allocate("out", [7, 56], "bfloat16", placement);
    geluCat({ attention: out.narrow(1, 0, 16).copyFrom(attention), mlp: mlp.to(device) }, { out });
    await expectMatch(out, geluCat({ attention, mlp }));
    await memory.expectIntact();
  });

  test("refuses any other overlap, but not neighbouring columns", async () => {
    const wide = random([4, 64], 1).to(device);
    const out = wide.narrow(1, 0, 24);
    const attention = wide.narrow(1, 24, 8);
    const mlp = wide.narrow(1, 32, 16);
    await expectMatch(geluCat({ attention, mlp }, { out }), geluCat({ attention, mlp }));
    const overlapping = [
      { attention, mlp: wide.narrow(1, 8, 16) },
      { attention: wide.narrow(1, 8, 8), mlp },
      { attention: wide.reshape([32, 8]).narrow(0, 0, 4), mlp },
    ];
    for (const inputs of overlapping) expectFailure(() => geluCat(inputs, { out }), "ERR_OVERLAP", "out overlaps");
  });

  test("a replay sees changed inputs, even when the capture was the dtype's first call", async () => {
    const [before, after] = [1, 2].map((seed) => random([5, 16], seed, "float16"));
    const x = before.to(device);
    const fresh = await import(new URL(`../dist/index.js?${device.kind}`, import.meta.url).href);
    using graph = device.capture(() => fresh.geluCat({ attention: x, mlp: x }));
    for (const values of [before, after]) {
      x.copyFrom(values);
      await expectMatch(graph.replay(), geluCat({ attention: values, mlp: values }));
    }
  });

  test("100,000 calls that allocate and dispose leave memory flat [large]", async () => {
    const x = random([1, 8], 1).to(device);
    const run = async (calls) => {
      for (let i = 0; i < calls; i++) geluCat({ attention: x, mlp: x }).dispose();
      await device.synchronize();
      collectGarbage();
      return { ...device.memory(), ...process.memoryUsage() };
    };
    const before = await run(50_000);
    const after = await run(100_000);
    expect(after.liveBytes).toBeLessThanOrEqual(before.liveBytes);
    expect(after.reservedBytes).toBeLessThanOrEqual(before.reservedBytes);
    expect(after.heapUsed - before.heapUsed).toBeLessThan(1e6);
    expect(after.rss - before.rss).toBeLessThan(20e6);
  });

  test("the first-sight check accepts the computed GELU, and warns once about a wrong one", () => {
    const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const computed = (inputs) => geluCat(inputs, { config: { gelu: "computed" } });
    for (const dtype of ["bfloat16", "float16"]) expect(firstSightCheck(computed)(device, dtype)).toBe(true);
    const check = firstSightCheck((inputs) => {
      const out = computed(inputs);
      out.select(0, 0x3f80).fill(1);
      return out;
    });
    expect([check(device, "bfloat16"), check(device, "bfloat16")]).toEqual([false, false]);
    expect(warning.mock.calls).toEqual([[expect.stringContaining("rounds 1 bfloat16 values"), "WarpfuseWarning"]]);
    warning.mockRestore();
  });
});

test("says how the inputs disagree", () => {
  const call = (attention, mlp) => () => geluCat({ attention, mlp });
  expectFailure(
    call(random([16, 8], 1), random([17, 8], 1)),
    "ERR_SHAPE",
    /^geluCat: mlp has 17 rows, but attention has 16$/,
  );
  expectFailure(
    call(random([2, 3, 8], 1), random([6, 8], 1)),
    "ERR_SHAPE",
    "leading shape [6], but attention has [2, 3]",
  );
  expectFailure(
    call(random([8], 1), random([8], 1, "float16")),
    "ERR_DTYPE",
    "mlp is float16, but attention is bfloat16",
  );
});

describeGpu("geluCat", (gpu) => {
  test.each(["padded", "unaligned"])("the table gives the same bits in %s rows", async (placement) => {
    const everyEncoding = new Uint16Array(2 ** 16).map((_, bits) => bits);
    const inputs = { attention: random([256, 8], 1), mlp: cpu.fromBytes(everyEncoding, [256, 256], "bfloat16") };
    const { out } = await runGuarded(gpu, geluCat, { inputs, options: { config: { gelu: "table" } } }, placement);
    await expectMatch(out, geluCat(inputs));
  });

  test("refuses tensors on two devices", () => {
    const x = random([8], 1);
    expectFailure(
      () => geluCat({ attention: x.to(gpu), mlp: x }),
      "ERR_DEVICE",
      "mlp is on cpu, but attention is on cuda",
    );
  });

  test.each([12288, 12287])("passes 2^31 elements with %i mlp columns [large]", async (width) => {
    const rows = 175_000;
    using attention = gpu.randn([rows, 3072], "bfloat16", { seed: 1 });
    using mlp = gpu.randn([rows, width], "bfloat16", { seed: 2 });
    using out = gpu.empty([rows, 3072 + width], "bfloat16").fill(NaN);
    geluCat({ attention, mlp }, { out }).dispose();
    for (const first of [0, Math.floor(2 ** 31 / 15360) - 4, rows - 8]) {
      const [a, m, o] = [attention, mlp, out].map((tensor) => tensor.narrow(0, first, 8).to(cpu));
      await expectMatch(o, geluCat({ attention: a, mlp: m }));
    }
  });
});

testRandomCalls(geluCat, ({ integer, oneOf }) => {
  const leading = [integer(1, 3), integer(1, 40)];
  const dtype = oneOf("bfloat16", "float16");
  const [attention, mlp] = [1, 2].map((seed) => random([...leading, oneOf(1, 8) * integer(1, 40)], seed, dtype));
  return { inputs: { attention, mlp } };
});
