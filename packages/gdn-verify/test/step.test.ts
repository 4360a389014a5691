import { H100, loadTensors, RTX_4090 } from "@warpfuse/core";
import { mapTensors, plainReference, targetOf } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  expectFailure,
  expectLaunchable,
  expectMatch,
  runGuarded,
  seeded,
} from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { settings } from "../../core/dist/settings.js";
import {
  convCommit,
  convPrefill,
  convVerify,
  createDraftLog,
  createStepLog,
  gdnChunked,
  gdnStep,
  gdnStepCommit,
} from "../dist/index.js";
import { stepWorkload } from "../dist/step/workload.js";
import { boundsOf, ints, pool, range, SMALL, tokens } from "./inputs.ts";
import { recurrence64 } from "./recurrence64.ts";

const ONE_ROUNDING = { rowError: 4e-3 };
const TWO_ROUNDINGS = { rowError: 8e-3 };
const FULL = { keyHeads: 1, heads: 2, keys: 128, values: 128 };
const ROWS = ["q", "k", "v", "a", "b", "hidden", "gate"];

const windows = (device, slots, channels, width = 8) =>
  device.zeros([slots, width + 2, channels], "bfloat16").permute(0, 2, 1);

/** The inputs of the convolution and the norm. */
function stages(device, count, slots, { keyHeads, heads, keys, values }) {
  const channels = 2 * keyHeads * keys + heads * values;
  const random = (shape, seed) => cpu.randn(shape, "bfloat16", { seed }).to(device);
  return {
    convWeight: random([channels, 4], 51),
    convState: windows(device, slots, channels),
    gate: random([count, heads, values], 52),
    normWeight: random([values], 53),
  };
}

/**
 * Takes the sequence in slot 0 through its text in steps of random widths. A step's rejected drafts are NaN. Gives the
 * accepted rows of the results, and the last step's `accepted`.
 */
function decode(op, inputs, mostWidth, seed) {
  const { device } = inputs.state;
  const random = seeded(seed);
  const [count, heads, values] = inputs.v.shape;
  const out = device.empty([count, heads * values], "bfloat16");
  const indices = { slots: ints(device, [0]), accepted: ints(device, [1]) };
  for (let first = 0; first < count; ) {
    const width = random.integer(1, mostWidth);
    const kept = Math.min(random.integer(1, width), count - first);
    const draft = mapTensors(inputs, (it, name) => {
      if (!ROWS.includes(name)) return it;
      const rows = device.empty(it.shape.with(0, width), it.dtype).fill(NaN);
      rows.narrow(0, 0, kept).copyFrom(it.narrow(0, first, kept));
      return rows;
    });
    out.narrow(0, first, kept).copyFrom(op({ ...draft, ...indices }).data.narrow(0, 0, kept));
    indices.accepted = ints(device, [kept]);
    first += kept;
  }
  return { out, indices };
}

describeDevices("gdnStep", (device) => {
  const forms = device === cpu ? [gdnStep, plainReference(gdnStep)] : [gdnStep];
  const slotsOf = (state) => ({ state, log: createStepLog(state) });

  test.each([
    [FULL, "float32", "keys-fastest", 8],
    [FULL, "bfloat16", "keys-fastest", 4],
    [{ ...FULL, heads: 1 }, "float32", "values-fastest", 8],
    [{ ...FULL, keys: 48, values: 80 }, "float32", "keys-fastest", 1],
    [SMALL, "float32", "values-fastest", 4],
    [SMALL, "bfloat16", "strided", 8],
  ])("follows the recurrence in FP64: %j, %s, %s, up to %i tokens", async (size, dtype, order, width) => {
    const count = 40;
    const text = tokens(device, count, size, 3);
    const plain = {};
    for (const [name, it] of Object.entries(text)) plain[name] = { shape: it.shape, values: await it.toArray() };
    for (const op of forms) {
      const held = slotsOf(pool(device, 1, size, dtype, order));
      const initial = await Promise.all(range(size.heads, (h) => held.state.select(0, 0).select(0, h).toArray()));
      const { out, indices } = decode(op, { ...text, ...held }, width, 1);
      gdnStepCommit({ ...held, ...indices });
      for (const [head, start] of initial.entries()) {
        const want = recurrence64(plain, start, head, 0, count);
        const rows = (values) => cpu.tensor(values, [values.length / size.values, size.values], "float32");
        const isExact = dtype === "float32";
        const own = out.narrow(1, head * size.values, size.values);
        await expectMatch(own, rows(want.out), isExact ? { ...ONE_ROUNDING, flips: 0.02 } : TWO_ROUNDINGS);
        const state = held.state.select(0, 0).select(0, head);
        await expectMatch(state, rows(want.state), isExact ? { rowError: 1e-5 } : TWO_ROUNDINGS);
      }
    }
  });

  test.each([1, 4, 8])(
    "with all its stages, in steps of up to %i tokens, gives the oracle's results",
    async (width) => {
      const { tensors, metadata } = await loadTensors(new URL("texts/steps.safetensors", import.meta.url), { device });
      const {
        "want.data": data,
        "want.state": state,
        "want.convState": convState,
        slots,
        cuSeqlens,
        ...text
      } = tensors;
      for (const op of forms) {
        const held = slotsOf(pool(device, 1, { heads: 4, keys: 32, values: 16 }, "float32", "keys-fastest"));
        held.state.copyFrom(text.state);
        const window = windows(device, 1, convState.shape[1]).copyFrom(text.convState);
        const { out, indices } = decode(op, { ...text, ...held, convState: window }, width, 2);
        gdnStepCommit({ ...held, ...indices });
        convCommit({ state: window, ...indices }, { taps: 4 });
        const tolerances = JSON.parse(metadata.compare);
        await expectMatch(out, data, tolerances.data);
        await expectMatch(held.state, state, tolerances.state);
        await expectMatch(window, convState);
      }
    },
  );

  test("convolves as convVerify does, and leaves the same windows", async () => {
    const size = device === cpu ? { ...SMALL, keyHeads: 2, heads: 6 } : { ...FULL, keyHeads: 16, heads: 48 };
    const batch = device === cpu ? 2 : 12;
    const { convWeight, convState } = stages(device, 1, batch, size);
    const apart = windows(device, batch, convState.shape[1]);
    const [fused, plain] = range(2, () => slotsOf(pool(device, batch, size, "float32", "keys-fastest")));
    let lengths = range(batch, () => 1);
    for (let step = 0; step < 6; step++) {
      const accepted = ints(device, lengths);
      lengths = range(batch, (n) => 1 + ((5 * step + 3 * n + 7) % 8));
      const bounds = boundsOf(lengths);
      const rows = bounds[batch];
      const indices = { slots: ints(device, range(batch).reverse()), accepted, cuSeqlens: ints(device, bounds) };
      const x = cpu.randn([rows, convState.shape[1]], "bfloat16", { seed: step }).to(device);
      const { a, b, aLog, dtBias } = tokens(device, rows, { ...size, keys: 1, values: 1 }, step);
      const draftOf = (it) => {
        const width = size.keyHeads * size.keys;
        const [q, k] = [0, width].map((first) => it.narrow(1, first, width).reshape([rows, size.keyHeads, size.keys]));
        const v = it.narrow(1, 2 * width, size.heads * size.values).reshape([rows, size.heads, size.values]);
        return { q, k, v, a, b, aLog, dtBias, ...indices };
      };
      const want = gdnStep({ ...draftOf(convVerify({ x, weight: convWeight, state: apart, ...indices })), ...plain });
      await expectMatch(gdnStep({ ...draftOf(x), ...fused, convWeight, convState }).data, want.data, ONE_ROUNDING);
      await expectMatch(convState, apart);
    }
  });

  test.each([
    [FULL, 5128],
    [SMALL, 1000],
  ])("projects the gates of %j from %i inputs", async (size, depth) => {
    const hidden = cpu.randn([9, depth], "bfloat16", { seed: 7 });
    const baWeight = cpu.randn([4, depth], "bfloat16", { seed: 8, std: depth ** -0.5 });
    const [x, weights] = [await hidden.toArray(), await baWeight.toArray()];
    const dot = (t, row) => range(depth).reduce((sum, i) => sum + x[t * depth + i] * weights[row * depth + i], 0);
    const [b, a] = [0, 2].map((row) =>
      device.tensor(
        range(18, (i) => dot(i >> 1, row + (i % 2))),
        [9, 2],
        "bfloat16",
      ),
    );
    const run = (gates) =>
      gdnStep({
        ...tokens(device, 9, size, 1),
        ...slotsOf(pool(device, 2, size, "float32", "keys-fastest")),
        ...mapTensors({ slots: [1, 0], accepted: [1, 1], cuSeqlens: [0, 1, 9] }, (it) => ints(device, it)),
        ...gates,
      }).data;
    const projected = run({ a: undefined, b: undefined, hidden: hidden.to(device), baWeight: baWeight.to(device) });
    await expectMatch(projected, run({ a, b }), ONE_ROUNDING);
  });

  test("gives a sequence the same bits whatever its neighbours, its later drafts and the layout", async () => {
    const results = [];
    for (const [count, order] of [
      [8, "keys-fastest"],
      [4, "strided"],
    ]) {
      const all = { ...tokens(device, 8, FULL, 1), ...stages(device, 8, 2, FULL) };
      const inputs = mapTensors(all, (it, name) => (ROWS.includes(name) ? it.narrow(0, 0, count) : it));
      const held = slotsOf(pool(device, 2, FULL, "float32", order));
      const indices = { slots: [1, 0], accepted: [1, 1], cuSeqlens: count === 8 ? [0, 6, 8] : [0, 3, 3] };
      const call = { ...inputs, ...held, ...mapTensors(indices, (it) => ints(device, it)) };
      for (let step = 0; step < 2; step++) results.push(gdnStep(call).data.narrow(0, 0, 3));
    }
    for (let step = 0; step < 2; step++) await expectMatch(results[step], results[2 + step]);
  });

  test.each(["contiguous", "padded", "unaligned", "permuted"])(
    "skips padding, zeroes its rows and stays inside %s tensors",
    async (placement) => {
      const held = slotsOf(pool(cpu, 6, SMALL));
      const inputs = { ...tokens(cpu, 24, SMALL, 1), ...stages(cpu, 24, 6, SMALL), ...held };
      const everySlot = { slots: ints(cpu, range(6)), accepted: ints(cpu, range(6).fill(4)) };
      for (let step = 0; step < 4; step++) plainReference(gdnStep)({ ...inputs, ...everySlot });
      const indices = {
        slots: cpu.tensor([5, -1, 2 ** 32, 0, 1, 2, 3, 4], [8], "int64"),
        accepted: ints(cpu, [4, 1, 1, 0, 9, 1, 1, 1]),
        cuSeqlens: ints(cpu, [0, 3, 4, 5, 6, 7, 16, 18, 25]),
      };
      const call = { inputs: { ...inputs, ...indices } };
      const got = await runGuarded(device, gdnStep, call, placement);
      const want = await runGuarded(cpu, plainReference(gdnStep), call);
      await expectMatch(got.data, want.data, TWO_ROUNDINGS);
      await expectMatch(got.convState, want.convState);
      const values = await got.data.toArray();
      const isZero = (row) => values.subarray(64 * row, 64 * row + 64).every((it) => it === 0);
      expect(range(24).filter((row) => !isZero(row))).toEqual([0, 1, 2, 16, 17]);
      for (const name of ["state", "log", "convState"]) {
        for (const slot of [0, 1, 2, 4]) await expectMatch(got[name].select(0, slot), inputs[name].select(0, slot));
      }

      const commit = ({ state, log }) => ({
        inputs: { state: state.to(cpu), log: log.to(cpu), slots: ints(cpu, [5, 6, 3]), accepted: ints(cpu, [2, 1, 2]) },
      });
      const committed = await runGuarded(device, gdnStepCommit, commit(got), placement);
      await expectMatch(
        committed.state,
        (await runGuarded(cpu, plainReference(gdnStepCommit), commit(want))).state,
        ONE_ROUNDING,
      );
    },
  );

  test("in FP8 gives each head a scale, and padding zeros", async () => {
    const call = () => ({
      ...tokens(device, 4, FULL, 1),
      ...stages(device, 4, 1, FULL),
      ...slotsOf(pool(device, 1, FULL, "float32", "keys-fastest")),
      slots: ints(device, [-1, 0]),
      accepted: ints(device, [1, 1]),
    });
    const floats = await gdnStep(call()).data.toArray();
    const out = {
      data: device.empty([4, 256], "float8_e4m3fn").fill(1),
      scale: device.empty([4, 2], "float32").fill(1),
    };
    const { data, scale } = gdnStep(call(), { quantize: "fp8", out });
    const codes = await data.toArray();
    const scales = await scale.toArray();
    expect([...scales.subarray(0, 4), ...codes.subarray(0, 512)].every((it) => it === 0)).toBe(true);
    for (let head = 4; head < 8; head++) {
      const own = (values) => [...values.subarray(128 * head, 128 * head + 128)];
      expect(Math.max(...own(codes).map(Math.abs))).toBe(448);
      const errors = own(floats).map((it, i) => Math.abs(own(codes)[i] * scales[head] - it) - Math.abs(it) / 15);
      expect(Math.max(...errors)).toBeLessThan(scales[head] / 512);
    }
  });

  test("a prefill fails on a slot that was not committed", async () => {
    const { convWeight: weight, convState } = stages(device, 2, 1, SMALL);
    const { state, log } = slotsOf(pool(device, 1, SMALL));
    const draft = tokens(device, 2, SMALL, 1);
    const indices = { slots: ints(device, [0]), accepted: ints(device, [2]) };
    const prompt = { slots: indices.slots, cuSeqlens: ints(device, [0, 2]) };
    const x = device.zeros([2, weight.shape[0]], "bfloat16");
    const step = () => gdnStep({ ...draft, state, log, convWeight: weight, convState, ...indices });
    step();
    gdnChunked({ ...draft, state, ...prompt });
    await expectFailure(device.synchronize(), "ERR_INDEX", "call gdnStepCommit first");
    convPrefill({ x, weight, state: convState, ...prompt });
    await expectFailure(device.synchronize(), "ERR_INDEX", "call convCommit first");
    gdnStepCommit({ state, log, ...indices });
    gdnChunked({ ...draft, state, ...prompt });
    await device.synchronize();
  });
});

test("gdnStep names what is wrong with a call", () => {
  const state = pool(cpu, 1, SMALL);
  const one = ints(cpu, [1]);
  const inputs = {
    ...tokens(cpu, 2, SMALL, 1),
    state,
    log: createStepLog(state),
    slots: ints(cpu, [0]),
    accepted: one,
  };
  const { convWeight, convState, gate } = stages(cpu, 2, 1, SMALL);
  const projection = { hidden: cpu.zeros([2, 8], "bfloat16"), baWeight: cpu.zeros([4, 8], "bfloat16") };
  for (const [more, options, code, message] of [
    [{ log: createDraftLog(state, 2) }, {}, "ERR_SHAPE", "log (from createStepLog)"],
    [{ convWeight }, {}, "ERR_ARGUMENT", "convWeight and convState go together"],
    [{ convWeight: convWeight.narrow(1, 0, 3), convState }, {}, "ERR_SHAPE", "convWeight"],
    [{ convWeight, convState: convState.narrow(2, 0, 3) }, {}, "ERR_SHAPE", "width 1"],
    [{ convBias: convWeight.select(1, 0) }, {}, "ERR_ARGUMENT", "convBias needs convWeight"],
    [{ gate }, {}, "ERR_ARGUMENT", "gate and normWeight go together"],
    [projection, {}, "ERR_ARGUMENT", "either a and b, or hidden and baWeight"],
    [{}, { eps: 1e-5 }, "ERR_ARGUMENT", "eps needs gate"],
    [{}, { quantize: "fp8" }, "ERR_SHAPE", "heads of 128 values"],
  ]) {
    expectFailure(() => gdnStep({ ...inputs, ...more }, options), code, message);
  }
  expectFailure(() => createStepLog(cpu.zeros([1, 1, 256, 16], "float32")), "ERR_SHAPE", "gdnVerifyDeferred takes");
});

test.each([H100, RTX_4090])("a model's step is one launch of the dense program on $name", (target) => {
  const { inputs } = stepWorkload.make(cpu, { batch: 1, width: 4, state: "float32", heads: 16, depth: 64 }, 0);
  const plan = gdnStep.planFor(target, inputs, { quantize: "fp8" });
  expect(plan).toMatchObject({ program: "dense", copies: [], launches: [{ kernel: "step.float32.dense" }] });
  if (gdnStep.definition.kernels.isBuilt) expectLaunchable(gdnStep, plan, target);
});

test.each([
  [9, 512],
  [12, 320],
])("under WARPFUSE_PORTABLE=1, a block on capability %i has the %i threads of that card's build", (major, threads) => {
  using _ = vi.spyOn(settings, "portable", "get").mockReturnValue(true);
  const target = targetOf({ kind: "cuda", info: { ...H100, computeCapability: [major, 0] } });
  const { inputs } = stepWorkload.make(cpu, { batch: 1, width: 4, state: "float32", heads: 16, depth: 64 }, 0);
  expect(gdnStep.planFor(target, inputs).launches).toMatchObject([{ threads }]);
});
