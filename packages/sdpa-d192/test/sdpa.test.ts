import { mapTensors } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import { mergeAttention, sdpa } from "../dist/index.js";
import { ints, qkv, randomCall, TOLERANCES } from "./randomCall.ts";

testCaseFiles(new URL("cases/", import.meta.url), { sdpa, mergeAttention });

const DTYPES = Object.keys(TOLERANCES);
const onCpu = (tensors) => mapTensors(tensors, (it) => it.to(cpu));

async function expectAttention(got, want, tolerances, label = "") {
  for (const name of ["out", "lse"]) await expectMatch(got[name], want[name], tolerances?.[name], `${name} ${label}`);
}

describeDevices("sdpa", (device) => {
  test.each(DTYPES)("without keys, %s rows are zero and lse is the sink", async (dtype) => {
    const inputs = { ...qkv(cpu, [1, 3, 1], [1, 0, 1], { dtype }), sinks: cpu.tensor([2], [1], "float32") };
    const { out, lse } = await runGuarded(device, sdpa, { inputs });
    await expectMatch(out, cpu.zeros(out.shape, out.dtype));
    await expectMatch(lse, cpu.empty([1, 1, 3], "float32").fill(2), { absError: 1e-6 });
  });

  test("NaN in a query shows in its row alone", async () => {
    const inputs = qkv(device, [1, 2, 1], [1, 5, 1]);
    inputs.q.select(1, 0).fill(NaN);
    const values = await sdpa(inputs).out.toArray();
    expect([values.subarray(0, 128).every(Number.isNaN), values.subarray(128).some(Number.isNaN)]).toEqual([
      true,
      false,
    ]);
  });

  test("chunks of keys merged in place, in FP32, give the whole", async () => {
    const { q, k, v } = qkv(device, [2, 5, 3], [2, 90, 3]);
    const total = {
      out: device.zeros([2, 5, 3, 128], "float32"),
      lse: device.empty([2, 3, 5], "float32").fill(-Infinity),
    };
    for (const first of [0, 30, 60]) {
      const { out: otherOut, lse: otherLse } = sdpa({ q, k: k.narrow(1, first, 30), v: v.narrow(1, first, 30) });
      mergeAttention({ ...total, otherOut, otherLse }, { out: total });
    }
    await expectAttention(total, sdpa({ q, k, v }), TOLERANCES.bfloat16);
  });
});

describeGpu("sdpa", (gpu) => {
  const sweep = [...DTYPES, "mxfp8"].flatMap((format, i) =>
    Array.from({ length: i % 2 ? 8 : 24 }, (_, n) => [format, 100 * i + n]),
  );
  test.each(sweep)(
    "matches the reference with the same bits under every scheduler: %s, features %i",
    async (format, seed) => {
      const { inputs, options, tolerances } = randomCall(seed, format);
      const got = await runGuarded(gpu, sdpa, { inputs, options }, seed % 2 ? "padded" : "contiguous");
      await expectAttention(got, sdpa(inputs, options), tolerances);
      const placed = mapTensors(inputs, (it) => it.to(gpu));
      for (const scheduler of sdpa.knobs.scheduler.values) {
        await expectAttention(
          sdpa(placed, { ...options, config: { ...options.config, scheduler } }),
          got,
          undefined,
          scheduler,
        );
      }
    },
  );

  test.each(DTYPES)("many tiles for each block give what each head gives alone: %s", async (dtype) => {
    const inputs = qkv(gpu, [1, 300, 100], [1, 400, 100], { dtype });
    const pairs = sdpa.plan(inputs).program === "hopper" ? [{ config: { cluster: 2 } }] : [];
    for (const options of [{ causal: true, align: "bottom-right" }, {}, ...pairs]) {
      const { out } = sdpa(inputs, options);
      for (const head of [0, 57, 99]) {
        const alone = mapTensors(inputs, (it) => (it.shape.length === 4 ? it.narrow(2, head, 1) : it));
        await expectMatch(out.narrow(2, head, 1), sdpa(alone, { ...options, config: { splits: 1 } }).out);
      }
    }
  });

  test.each(DTYPES.flatMap((dtype) => [192, 128].map((size) => [dtype, size])))(
    "pairs of blocks give single blocks' bits under any mask: %s, heads of %i",
    async (dtype, size) => {
      const masks = [
        [[700, 700], { causal: true }],
        [[700, 330], { causal: true, align: "bottom-right" }],
        [[390, 555], { causal: true, align: "bottom-right" }],
        [[600, 600], { window: { left: 100, right: 30 } }],
      ];
      for (const [[rows, keys], mask] of masks) {
        const inputs = qkv(gpu, [1, rows, 48], [1, keys, 48], { dtype, size });
        const cluster = sdpa.plan(inputs).program === "hopper" ? 2 : 1;
        const [pairs, singles] = [cluster, 1].map((it) => sdpa(inputs, { ...mask, config: { cluster: it } }));
        await expectAttention(pairs, singles);
      }
    },
  );

  test.each(
    DTYPES.flatMap((dtype) => [
      [dtype, "grow"],
      [dtype, "shrink"],
    ]),
  )("%s keys that %s eightfold from tile to tile", async (dtype, way) => {
    const inputs = qkv(cpu, [1, 20, 1], [1, 384, 1], { dtype });
    for (const [i, tile] of (way === "grow" ? [0, 1, 2] : [2, 1, 0]).entries()) {
      const std = (dtype === "float8_e4m3fn" ? 2 : 0.1) * 8 ** i;
      inputs.k.narrow(1, 128 * tile, 128).copyFrom(cpu.randn([1, 128, 1, 192], dtype, { seed: i, std }));
    }
    await expectAttention(await runGuarded(gpu, sdpa, { inputs }), sdpa(inputs), TOLERANCES[dtype]);
  });

  const full = (shape, value, dtype = "float8_e4m3fn") => gpu.empty(shape, dtype).fill(value);

  test.each([1, 0])("FP8 loses no small terms over 131072 keys, with qScale %i", async (factor) => {
    const scales = {
      qScale: full([1], factor, "float32"),
      kScale: full([1], 1, "float32"),
      vScale: full([1], 1, "float32"),
    };
    const inputs = {
      q: full([1, 1, 1, 192], 0),
      k: full([1, 131_072, 1, 192], 1),
      v: full([1, 131_072, 1, 128], 1),
      ...scales,
    };
    await expectMatch(sdpa(inputs, { config: { splits: 1 } }).out, full([1, 1, 1, 128], 1, "bfloat16"));
  });

  test.each([0.79, 0.95, 1.2])(
    "FP8 does not clip weights that grow by 2^%d from one tile to the next",
    async (growth) => {
      const k = full([1, 256, 1, 128], 0);
      const v = full([1, 256, 1, 128], 1);
      k.narrow(1, 0, 128).fill(1);
      const one = full([1], 1, "float32");
      const inputs = { q: full([1, 1, 1, 128], 1), k, v, qScale: one, kScale: one, vScale: one };
      const { out } = sdpa(inputs, { scale: (growth * Math.LN2) / 128, config: { splits: 1 } });
      for (const mean of await out.toArray()) expect(Math.abs(mean - 1)).toBeLessThan(0.02);
    },
  );

  test("a replay follows new values and lengths", async () => {
    const inputs = { ...qkv(gpu, [2, 3, 80], [2, 200, 1]), seqlensKv: ints([0, 0], gpu) };
    const options = { causal: true, align: "bottom-right" };
    using graph = gpu.capture(() => sdpa(inputs, options));
    for (const [seed, lengths] of [
      [200, 7],
      [129, 0],
    ].entries()) {
      inputs.seqlensKv.write(lengths);
      inputs.v.copyFrom(gpu.randn(inputs.v.shape, "bfloat16", { seed }));
      graph.result.out.fill(NaN);
      await expectAttention(graph.replay(), sdpa(onCpu(inputs), options), TOLERANCES.bfloat16);
    }
  });

  test.each(["bfloat16", "float8_e4m3fn"])(
    "a long %s call whose last wave is cut has the same bits under every tuned knob [large]",
    async (dtype) => {
      const inputs = qkv(gpu, [1, 4200, 17], [1, 2000, 17], { dtype, size: 128 });
      const cut = sdpa(inputs);
      await expectAttention(cut, sdpa(inputs, { config: { splits: 1 } }), TOLERANCES[dtype]);
      for (const config of [{ cluster: 1 }, { scheduler: "lpt" }]) await expectAttention(sdpa(inputs, { config }), cut);
    },
  );

  test("passes 2^31 elements, as [B, H, S, D] [large]", async () => {
    const stored = qkv(gpu, [33, 128, 4096], [33, 128, 4096]);
    const inputs = mapTensors(stored, (it) => it.permute(0, 2, 1, 3));
    const options = { causal: true, window: { left: 3 }, align: "bottom-right" };
    using got = sdpa(inputs, options);
    const corner = (it, rows) =>
      it
        .narrow(0, 32, 1)
        .narrow(1, 4096 - rows, rows)
        .narrow(2, 127, 1)
        .to(cpu);
    const want = sdpa({ q: corner(inputs.q, 4), k: corner(inputs.k, 8), v: corner(inputs.v, 8) }, options);
    await expectMatch(corner(got.out, 4), want.out, TOLERANCES.bfloat16.out);
  });
});

test("says what is wrong with a call", () => {
  const good = qkv(cpu, [1, 2, 4], [1, 3, 2]);
  const fails = (change, options, code, message) =>
    expectFailure(() => sdpa({ ...good, ...change }, options), code, message);
  fails({}, { causal: true }, "ERR_ARGUMENT", /"top-left".*PyTorch.*"bottom-right".*FlashAttention/);
  fails(
    qkv(cpu, [1, 2, 1], [1, 2, 1], { size: 64 }),
    {},
    "ERR_SHAPE",
    "192 and 128, or 128 and 128, but are 64 and 128",
  );
  fails(qkv(cpu, [1, 2, 4], [1, 2, 3]), {}, "ERR_SHAPE", "4 heads, which is no multiple of k's 3");
  fails({}, { window: { left: -1 } }, "ERR_ARGUMENT", "window.left must be an integer of at least 0");
  for (const scale of [0, -1, Infinity, NaN]) fails({}, { scale }, "ERR_ARGUMENT", "scale must be positive and finite");
  fails(
    { ...qkv(cpu, [2, 1], [2, 1]), cuSeqlensQ: ints([0, 2]), seqlensKv: ints([1]) },
    {},
    "ERR_ARGUMENT",
    "not seqlens",
  );
  fails(
    { ...qkv(cpu, [1, 2, 1], [1, 2, 1], { dtype: "float8_e4m3fn" }), vScale: undefined },
    {},
    "ERR_ARGUMENT",
    "FP8 inputs need vScale",
  );
});

testRandomCalls(
  sdpa,
  ({ integer }) => ({ inputs: qkv(cpu, [2, integer(1, 40), 2], [2, integer(1, 150), integer(1, 2)]) }),
  TOLERANCES.bfloat16,
);

testRandomCalls(
  mergeAttention,
  ({ integer }) => {
    const rows = integer(1, 9);
    const heads = integer(1, 5);
    const size = 4 * integer(1, 70);
    const [out, otherOut] = ["float32", "float16"].map((dtype, seed) =>
      cpu.randn([rows, heads, size], dtype, { seed }),
    );
    const [lse, otherLse] = [2, 3].map((seed) => cpu.randn([heads, rows], "float32", { seed, std: 5 }));
    return { inputs: { out, lse, otherOut, otherLse } };
  },
  { out: { rowError: 1e-5 }, lse: { absError: 1e-5 } },
);
