import { H100, RTX_4090 } from "@warpfuse/core";
import { itemBytes, MINIFLOATS, mapTensors, plainReference } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectLaunchable,
  expectMatch,
  GuardedMemory,
  runGuarded,
  runnableConfigs,
  seeded,
  testCaseFiles,
} from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import * as library from "../dist/index.js";
import { FORMS, FP8, isInBlocks, on, operands } from "./operands.ts";
import { oracle } from "./oracle.ts";

const { floatGemm } = library;
const reference = plainReference(floatGemm);

testCaseFiles(new URL("cases/", import.meta.url), library);

const ONE_ROUNDING = { bfloat16: 4e-3, float16: 5e-4, float32: 1e-5 };
const EPILOGUES = ["plain", "bias", "gelu", "swiglu", "gate and residual"];
const HOPPER_FORMS = Object.keys(FORMS).filter((form) => FORMS[form][0] === FORMS[form][1]);

/** Hopper's FP8 tensor cores keep 14 bits of each short sum. An activation passes that on up to twice over. */
function sumError(device, { inputs, options }) {
  const isNarrow = inputs.a.dtype === FP8 && floatGemm.plan(on(device, inputs), options).path === "hopper";
  return isNarrow ? 2 ** -9 * ((options.activation ?? "none") === "none" ? 1 : 2) : 0;
}

const toleranceOf = (device, call) => ({ rowError: ONE_ROUNDING[call.options.outDtype] + sumError(device, call) });

/** A call with about `columns` result columns. */
function callOf(form, epilogue, [m, columns, k], outDtype, vectorDtype = "bfloat16") {
  const n = epilogue !== "swiglu" ? columns : 2 * (isInBlocks(form) ? 128 * Math.ceil(columns / 128) : columns);
  const inputs = operands(form, m, n, k);
  if (epilogue !== "plain") inputs.bias = cpu.randn([n], vectorDtype, { seed: 3 });
  if (epilogue === "gate and residual") {
    inputs.gate = cpu.randn([n], vectorDtype, { seed: 4 });
    inputs.residual = cpu.randn([m, n], outDtype, { seed: 5 });
  }
  return { inputs, options: { outDtype, activation: ["gelu", "swiglu"].includes(epilogue) ? epilogue : "none" } };
}

/** Clears each value's sign, which is the top bit of its last byte. */
async function magnitudes(tensor) {
  const bytes = await tensor.toBytes();
  const item = itemBytes(tensor.dtype);
  for (let i = item - 1; i < bytes.length; i += item) bytes[i] &= 0x7f;
  return cpu.fromBytes(bytes, tensor.shape, tensor.dtype);
}

/** One config for each distinct plan that the knobs can give for a call. */
function everyConfig(gpu, { inputs, options }) {
  const call = { inputs: on(gpu, inputs), options };
  const combinations = (...names) =>
    names.reduce(
      (configs, name) =>
        configs.flatMap((it) => [it, ...floatGemm.knobs[name].values.map((value) => ({ ...it, [name]: value }))]),
      [{}],
    );
  const all = [["tile", "pieces", "cluster"], ["tile", "schedule"], ["band"], ["height", "split"]].flatMap((it) =>
    combinations(...it),
  );
  const planned = (config) => JSON.stringify(floatGemm.plan(call.inputs, { ...options, config }).config);
  return [...new Map(runnableConfigs(floatGemm, call, all).map((it) => [planned(it), it])).values()];
}

describeDevices("floatGemm", (device) => {
  describe.each(Object.keys(FORMS).map((form, index) => [form, index]))("%s", (form, index) => {
    const expectOracle = async (call, placement) => {
      const { out } = await runGuarded(device, floatGemm, call, placement);
      const label = `${call.inputs.weight.shape}, ${JSON.stringify(call.options)}, ${placement}`;
      await expectMatch(out, await oracle(call.inputs, call.options), toleranceOf(device, call), label);
    };

    test.each([1, 3, 16, 17, 64, 65, 128, 129, 300])("matches FP64 in every one of %i ragged rows", async (m) => {
      const choose = seeded(1000 * index + m);
      for (const epilogue of EPILOGUES) {
        const k = isInBlocks(form) ? 128 * choose.integer(1, 5) : choose.oneOf(16 * choose.integer(1, 44), 77, 300);
        const [outDtype, vectorDtype] = [0, 1].map(() => choose.oneOf(...Object.keys(ONE_ROUNDING)));
        const call = callOf(form, epilogue, [m, choose.integer(40, m > 100 ? 150 : 300), k], outDtype, vectorDtype);
        await expectOracle(call, choose.oneOf("contiguous", "contiguous", "padded", "unaligned", "permuted", m));
      }
    });

    test.each([5, 32, 70])(
      "takes strided or transposed scales for %i rows, and copies them only for TMA",
      async (m) => {
        const call = callOf(form, "plain", [m, 272, 1152], "float32");
        using memory = new GuardedMemory(device);
        const placed = mapTensors(call.inputs, (it, name) => {
          if (!name.endsWith("Scale")) return memory.place(name, it);
          if (isInBlocks(form)) return memory.place(name, it, "permuted");
          return memory.allocate(name, [it.shape[0], 3], it.dtype).select(1, 1).copyFrom(it);
        });
        const { copies, program } = floatGemm.planFor(H100, placed, call.options);
        const isByTma = program === "hopper" && isInBlocks(form);
        expect(copies.map(({ operand }) => operand)).toEqual(isByTma ? ["aScale", "weightScale"] : []);
        await expectMatch(floatGemm(placed, call.options), await oracle(call.inputs), toleranceOf(device, call));
      },
    );

    test.each([2, 40, 260])("adds to a residual of %i rows in place", async (m) => {
      for (const [columns, outDtype] of [
        [136, "bfloat16"],
        [77, "float32"],
      ]) {
        const call = callOf(form, "gate and residual", [m, columns, 256], outDtype);
        using memory = new GuardedMemory(device);
        const inputs = mapTensors(call.inputs, (it, name) => memory.place(name, it, "padded"));
        floatGemm(inputs, { ...call.options, out: inputs.residual });
        await expectMatch(inputs.residual, await oracle(call.inputs), toleranceOf(device, call));
        await memory.expectIntact();
      }
    });

    // FP32 accumulators of tensor cores round toward zero, which 2048 steps of one sign add up.
    test.each([2, 40, 260])("keeps 32768 terms of one sign accurate in %i rows", async (m) => {
      const call = callOf(form, "plain", [m, 8, 32_768], "float32");
      for (const name of ["a", "weight"]) call.inputs[name] = await magnitudes(call.inputs[name]);
      const rowError = sumError(device, call) || 2 ** -10;
      await expectMatch(floatGemm(on(device, call.inputs), call.options), await oracle(call.inputs), { rowError });
    });

    test("gives the bias for K = 0", async () => {
      const inputs = { ...operands(form, 2, 3, 0), bias: cpu.tensor([1, -2, 3], [3], "float16") };
      const { out } = await runGuarded(device, floatGemm, { inputs });
      expect(out.dtype).toBe(FORMS[form][0] === "float16" ? "float16" : "bfloat16");
      expect([...(await out.toArray())]).toEqual([1, -2, 3, 1, -2, 3]);
    });

    test.each([4, 40])("carries NaN to its own row and column of %i rows, and no further", async (m) => {
      const inputs = operands(form, m, 48, 256);
      inputs.a.select(0, 1).narrow(0, 131, 1).fill(NaN);
      inputs.weight.select(0, 37).narrow(0, 6, 1).fill(NaN);
      const values = [...(await floatGemm(on(device, inputs)).toArray())];
      expect(values.map(Number.isNaN)).toEqual(values.map((_, i) => Math.floor(i / 48) === 1 || i % 48 === 37));
    });
  });

  test.each(["bfloat16", "float16", FP8].flatMap((dtype) => [4, 40].map((m) => [dtype, m])))(
    "every FP8 code keeps its value beside %s, in %i rows",
    async (dtype, m) => {
      // Row i of `a` picks column i % 4, so codes are read from each byte of a word.
      const codes = new Uint8Array(256 * 16).map((_, i) => (i % 16 < 4 ? i >> 4 : 0));
      const picks = Array.from({ length: 16 * m }, (_, i) => i % 16 === (i >> 4) % 4);
      const inputs = {
        a: device.tensor(picks, [m, 16], dtype),
        weight: device.fromBytes(codes, [256, 16], FP8),
        weightScale: device.tensor([1], [], "bfloat16"),
        ...(dtype === FP8 && { aScale: device.empty([m], "float32").fill(1) }),
      };
      const want = Array.from({ length: 256 * m }, (_, i) => MINIFLOATS[FP8].values[i % 256]);
      await expectMatch(floatGemm(inputs, { outDtype: "float32" }), cpu.tensor(want, [m, 256], "float32"), {
        absError: 0,
      });
    },
  );

  test.each([
    ["FP8 by rows", (it) => it.reshape([200, 1])],
    ["FP8 by rows", (it) => it.narrow(0, 7, 1)],
    ["FP8 by blocks", (it) => it.cast("bfloat16")],
    ["BF16 x FP8 by rows", (it) => it.cast("float16").reshape([200, 1])],
  ])("takes leading axes and other forms of weightScale: %s, %#", async (form, change) => {
    const call = callOf(form, "plain", [6, 200, 256], "float32");
    call.inputs.weightScale = change(call.inputs.weightScale);
    const inputs = mapTensors(call.inputs, (it, name) =>
      ["a", "aScale"].includes(name) ? it.reshape([2, 3, ...it.shape.slice(1)]) : it,
    );
    const { out } = await runGuarded(device, floatGemm, { ...call, inputs });
    await expectMatch(out, (await oracle(call.inputs)).reshape([2, 3, 200]), toleranceOf(device, call));
  });
});

test.each(Object.keys(FORMS))("on the CPU, %s runs vectorised and agrees with the plain reference", async (form) => {
  for (const epilogue of EPILOGUES) {
    const { inputs, options } = callOf(form, epilogue, [5, 130, 256], "float32");
    expect([floatGemm, reference].map((op) => op.plan(inputs, options).program)).toEqual(["vectorised", "reference"]);
    await expectMatch(floatGemm(inputs, options), reference(inputs, options), { rowError: ONE_ROUNDING.float32 });
  }
});

describeGpu("floatGemm", (gpu) => {
  test("a few tiles more than a wave are spread over all clusters", async ({ skip }) => {
    const inputs = on(gpu, operands("FP8 by blocks", 130, 256 * 70, 640));
    const [spread, regular] = [{ pieces: 1 }, { schedule: "regular" }].map((it) => ({
      config: { tile: "128x256", ...it },
    }));
    skip(floatGemm.plan(inputs).program === "portable");
    expect(floatGemm.plan(inputs, spread).reason).toMatch(/take 0 whole tiles and share 70/);
    await expectMatch(floatGemm(inputs, spread), floatGemm(inputs, regular), { rowError: 1e-3 });
  });

  describe.each(HOPPER_FORMS)("%s", (form) => {
    test.each([3, 17, 64, 129, 300].flatMap((m, i) => [0, 2].map((j) => [m, EPILOGUES[(i + j) % 5]])))(
      "every config matches FP64 in %i rows, with epilogue %s [large]",
      async (m, epilogue) => {
        const call = callOf(form, epilogue, [m, 328, isInBlocks(form) ? 1408 : 1424], m % 2 ? "bfloat16" : "float32");
        const want = await oracle(call.inputs, call.options);
        const tolerance = toleranceOf(gpu, call);
        using memory = new GuardedMemory(gpu);
        const inputs = mapTensors(call.inputs, (it, name) => memory.place(name, it, "padded"));
        const out = memory.allocate("out", want.shape, call.options.outDtype, "padded");
        for (const config of everyConfig(gpu, call)) {
          floatGemm(inputs, { ...call.options, config, out: out.fill(NaN) }).dispose();
          await expectMatch(out, want, tolerance, JSON.stringify(config));
        }
        await memory.expectIntact();
      },
    );
  });

  test.each(Object.keys(FORMS).flatMap((form) => [4, 64, 1100].map((m) => [form, m])))(
    "%s in %i rows gives the same bits again, under replay and on two streams at once [large]",
    async (form, m) => {
      const call = callOf(form, "bias", [m, 4504, 2176], "float32");
      const inputs = on(gpu, call.inputs);
      const run = () => floatGemm(inputs, call.options);
      const first = run();
      const wanted = await first.toBytes();
      const last = mapTensors(call.inputs, (it, name) =>
        ["a", "aScale"].includes(name) ? it.narrow(0, m - 2, 2) : it,
      );
      await expectMatch(first.narrow(0, m - 2, 2), floatGemm(last, call.options), toleranceOf(gpu, call));

      using graph = gpu.capture(run);
      const streams = [gpu.stream(), gpu.stream()];
      const outs = [run(), ...[0, 1, 0, 1].map((i) => streams[i].run(run))];
      graph.replay().fill(NaN);
      outs.push(graph.replay());
      await gpu.synchronize();
      for (const out of outs) expect(Buffer.compare(await out.toBytes(), wanted)).toBe(0);
    },
  );

  test.each(["bfloat16", "float16"])("a deep %s product, which takes the portable path's wide tiles", async (dtype) => {
    const inputs = {
      a: gpu.randn([130, 4104], dtype, { seed: 1 }),
      weight: gpu.randn([33_800, 4104], dtype, { seed: 2 }),
    };
    const options = { outDtype: "float32" };
    expect(floatGemm.planFor(RTX_4090, inputs, options).launches[0].kernel).toMatch(/\.256$/);
    using out = floatGemm(inputs, options);
    const corner = { a: inputs.a.narrow(0, 110, 20), weight: inputs.weight.narrow(0, 33_500, 300) };
    const want = reference(
      mapTensors(corner, (it) => it.to(cpu)),
      options,
    );
    await expectMatch(out.narrow(0, 110, 20).narrow(1, 33_500, 300), want, { rowError: 1e-4 });
  });

  test("passes 2^31 results [large]", async () => {
    const inputs = operands("BF16", 32_769, 65_536, 16);
    using out = floatGemm(on(gpu, inputs));
    const want = await oracle({ ...inputs, a: inputs.a.narrow(0, 32_767, 2) });
    await expectMatch(out.narrow(0, 32_767, 2), want, { rowError: ONE_ROUNDING.bfloat16 });
  });
});

test.each([
  [RTX_4090, "FP8 by blocks", 32, "few-rows"],
  [RTX_4090, "BF16", 33, "portable"],
  [H100, "BF16 x FP8 by rows", 1, "few-rows"],
  [H100, "FP16 x FP8 by blocks", 200, "portable"],
])("portable programs serve older GPUs, and FP8 weights with 16-bit activations: %#", (target, form, m, program) => {
  const plan = floatGemm.planFor(target, operands(form, m, 256, 256));
  expect(plan).toMatchObject({ program, scratchBytes: 0 });
  if (floatGemm.definition.kernels.isBuilt) expectLaunchable(floatGemm, plan, target);
});

test("says what is wrong with the operands", () => {
  const [plain, rows, blocks] = ["BF16", "FP8 by rows", "FP8 by blocks"].map((form) => operands(form, 2, 130, 256));
  const floats = (...shape) => cpu.zeros(shape, "float32");
  const fails = (inputs, code, message, options = {}) => expectFailure(() => floatGemm(inputs, options), code, message);
  fails({ ...plain, a: cpu.zeros([], "bfloat16") }, "ERR_SHAPE", "but is a scalar");
  fails({ ...plain, a: plain.a.narrow(1, 0, 8) }, "ERR_SHAPE", "weight must have shape [N, 8]");
  fails({ ...plain, a: plain.a.cast("float16") }, "ERR_DTYPE", "weight is bfloat16, but a is float16");
  fails({ ...rows, weight: plain.weight }, "ERR_DTYPE", "weight is bfloat16, but a is float8_e4m3fn");
  fails({ ...rows, aScale: undefined }, "ERR_ARGUMENT", "needs aScale");
  fails({ ...rows, weightScale: undefined }, "ERR_ARGUMENT", "needs weightScale");
  fails({ ...rows, a: plain.a }, "ERR_ARGUMENT", "takes no aScale");
  fails({ ...plain, weightScale: rows.weightScale }, "ERR_ARGUMENT", "takes no weightScale");
  fails({ ...rows, weightScale: blocks.weightScale }, "ERR_SHAPE", "since aScale goes by rows, but has [2, 2]");
  fails({ ...blocks, weightScale: rows.weightScale }, "ERR_SHAPE", "since aScale goes by blocks, but has [130]");
  fails({ ...blocks, aScale: floats(2, 3) }, "ERR_SHAPE", "aScale must have shape [2, 2]");
  fails({ a: plain.a, weight: rows.weight, weightScale: floats(3) }, "ERR_SHAPE", "[2, 2], [130], [130, 1] or one");
  const [a, weight] = [blocks.a, blocks.weight].map((it) => it.narrow(1, 0, 200));
  fails({ ...blocks, a, weight }, "ERR_SHAPE", "K must be a multiple of 128, but is 200");
  fails(blocks, "ERR_SHAPE", "N must be a multiple of 256", { activation: "swiglu" });
  fails(operands("BF16", 2, 3, 8), "ERR_SHAPE", "as many gate rows as up rows", { activation: "swiglu" });
  fails({ ...plain, gate: floats(130) }, "ERR_ARGUMENT", 'with activation "gelu"', { activation: "gelu" });
  fails({ ...plain, bias: floats(3) }, "ERR_SHAPE", "bias must have shape [130]");
  fails({ ...plain, gate: floats(2, 130) }, "ERR_SHAPE", "gate must have shape [130]");
  fails({ ...plain, residual: floats(130) }, "ERR_SHAPE", "residual must have shape [2, 130]");
  fails({ ...plain, residual: floats(2, 130) }, "ERR_DTYPE", "residual is float32, but the result is bfloat16");
  const wide = cpu.zeros([3, 130], "bfloat16");
  fails({ ...plain, residual: wide.narrow(0, 0, 2) }, "ERR_OVERLAP", "overlaps residual", {
    out: wide.narrow(0, 1, 2),
  });
});
