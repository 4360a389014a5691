import { H100 } from "@warpfuse/core";
import { mapTensors } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectMatch, runGuarded, runProgram } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { convPrefill, convVerify } from "../dist/index.js";
import { boundsOf, ints, range } from "./inputs.ts";

function prompts(lengths, channels, taps, dtype = "bfloat16") {
  const shapes = [[boundsOf(lengths).at(-1), channels], [channels, taps], [channels], [16, channels, taps + 6]];
  const [x, weight, bias, state] = shapes.map((shape, seed) => cpu.randn(shape, dtype, { seed }));
  return { x, weight, bias, state, slots: ints(cpu, range(lengths.length)), cuSeqlens: ints(cpu, boundsOf(lengths)) };
}

/** One sequence's rows through convVerify, in drafts of eight that are all accepted. */
function asDrafts({ x, weight, bias, state }, slot, first, length) {
  const out = x.device.empty([length, x.shape[1]], x.dtype);
  for (let at = 0; at < length; at += 8) {
    const count = Math.min(8, length - at);
    const indices = { slots: ints(x.device, [slot]), accepted: ints(x.device, [at === 0 ? 1 : 8]) };
    convVerify(
      { x: x.narrow(0, first + at, count), weight, bias, state, ...indices },
      { out: out.narrow(0, at, count) },
    );
  }
  return out;
}

const FORMS = [
  [132, 4, "vectors"],
  [130, 4, "channels"],
  [36, 2, "channels"],
  [36, 8, "channels"],
];

describeDevices("convPrefill", (device) => {
  test.each(FORMS.flatMap((form) => ["bfloat16", "float16"].map((dtype) => [dtype, ...form])))(
    "has verification's bits across tiles and sequences: %s, %i channels, %i taps",
    async (dtype, channels, taps, program) => {
      const lengths = [1, 2, 3, 0, 57, 1, 140, 17];
      const inputs = prompts(lengths, channels, taps, dtype);
      expect(convPrefill.planFor(H100, inputs).program).toBe(program);
      const { out } = await runGuarded(device, convPrefill, { inputs });
      const copies = mapTensors(inputs, (it) => it.to(device));
      for (const [n, first] of boundsOf(lengths).slice(0, -1).entries())
        await expectMatch(out.narrow(0, first, lengths[n]), asDrafts(copies, n, first, lengths[n]));
    },
  );

  test.each([1, 3, 4, 5, 8])("convVerify's two programs give the same bits, for drafts of %i", async (width) => {
    const lengths = [width, 1, 0, width, Math.ceil(width / 2), width];
    const inputs = () => ({
      ...prompts(lengths, 516, 4),
      state: cpu.randn([6, 516, width + 2], "float32", { seed: 5 }),
      slots: ints(cpu, [5, 0, 1, -1, 2, 3]),
      accepted: ints(cpu, [width, 1, 1, 1, Math.max(width - 1, 1), Math.min(width, 2)]),
    });
    const want = await runGuarded(device, convVerify, { inputs: inputs() }, "unaligned");
    const placed = mapTensors(inputs(), (it) => it.to(device));
    const state = device
      .empty([6, width + 2, 516], "float32")
      .permute(0, 2, 1)
      .copyFrom(placed.state);
    expect(convVerify.planFor(H100, { ...placed, state }).program).toBe("vectors");
    await expectMatch(convVerify({ ...placed, state }), want.out);
    await expectMatch(state, want.state);
  });

  test.each(["bfloat16", "float16"])(
    "has verification's bits for every %s input, and near ties [large]",
    async (dtype) => {
      const channels = device === cpu ? 4 : 32;
      const patterns = range(channels * 8192, (i) => ((Math.floor(i / channels) * 8 + (i % 8)) << 16) >> 16);
      const x = device.tensor(patterns, [8192, channels], "int16").view(dtype);
      const last = range(channels * 4, (i) => (i % 4 === 3 ? 1 + Math.floor(i / 32) * 0.0137 : 0));
      const weight = device.tensor(last, [channels, 4], "float32");
      const inputs = () => ({ x, weight, state: device.zeros([1, channels, 10], dtype) });
      const out = convPrefill({ ...inputs(), slots: ints(device, [0]), cuSeqlens: ints(device, [0, 8192]) });
      await expectMatch(out, asDrafts(inputs(), 0, 0, 8192));
    },
  );

  test.each(FORMS)("padding gives zeros, and its NaN stays there: %i channels, %i taps", async (channels, taps) => {
    const indices = { slots: ints(cpu, [2, -1, 1, 0, 16, 1]), cuSeqlens: ints(cpu, [100, 170, 180, 3, 66, 90, 201]) };
    const inputs = { ...prompts([200], channels, taps), ...indices };
    for (const [first, count] of [
      [0, 3],
      [66, 34],
      [170, 30],
    ])
      inputs.x.narrow(0, first, count).fill(NaN);
    const { out, state } = await runGuarded(device, convPrefill, { inputs, hasBadIndex: true });
    const want = await runGuarded(cpu, convPrefill, { inputs, hasBadIndex: true });
    await expectMatch(out, want.out, { rowError: 6e-3 });
    await expectMatch(state, want.state);
  });

  test.each(FORMS)("keeps states from inside prompts: %i channels, %i taps", async (channels, taps) => {
    const after = [1, 2, 20, 30, 4, 0, 31, 9];
    const inputs = prompts(
      range(8, () => 30),
      channels,
      taps,
    );
    const keeping = { keepAfter: ints(cpu, after), keepSlots: ints(cpu, [8, 9, 10, 11, -1, 13, 14, 7]) };
    const got = await runGuarded(device, convPrefill, { inputs: { ...inputs, ...keeping }, hasBadIndex: true });
    for (const n of range(4)) {
      const state = inputs.state.select(0, 8 + n).copyFrom(inputs.state.select(0, n));
      convPrefill({ ...inputs, slots: ints(cpu, [8 + n]), cuSeqlens: ints(cpu, [30 * n, 30 * n + after[n]]) });
      await expectMatch(got.state.select(0, 8 + n), state);
    }
    await expectMatch(got.out, convPrefill(inputs), { rowError: 6e-3 });
    await expectMatch(got.state, inputs.state);
  });

  test("WARPFUSE_CHECK names a state that cannot be kept [process]", () => {
    const program = `
      import { convPrefill } from "${new URL("../dist/index.js", import.meta.url)}";
      const d = core.device("${device.kind}");
      const [x, weight, state] = [[4, 4], [4, 2], [3, 4, 1]].map((shape) => d.zeros(shape, "float16"));
      const lists = [[0, 1], [0, 2, 4], [0, 3], [-1, 2]].map((it) => d.tensor(it, [it.length], "int32"));
      const [slots, cuSeqlens, keepAfter, keepSlots] = lists;
      try { convPrefill({ x, weight, state, slots, cuSeqlens, keepAfter, keepSlots }); }
      catch (error) { console.log(error.code, error.message); }`;
    expect(runProgram(program, { WARPFUSE_CHECK: "1" }).stdout).toBe(
      "ERR_INDEX convPrefill: sequence 1 cannot keep its state after 3 of its 2 tokens, in slot 2 of 3\n",
    );
  });
});
