import { H100, RTX_4090, scope } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { tensorsOf } from "@warpfuse/layers";
import { cpu, describeDevices, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadRunner } from "../dist/engine/loadRunner.js";
import { joinBatches, packBatch } from "../dist/models/Batch.js";
import { Cache } from "../dist/models/Cache.js";
import { hiddenStates, logitsOf } from "../dist/models/Decoder.js";
import { readConfig } from "../dist/models/readConfig.js";
import { seededWeights } from "../dist/models/seededWeights.js";
import { weightTable } from "../dist/models/weightTable.js";
import { QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";
import { compareFp8 } from "./fp8.ts";
import { asDecoding, CallLog, openRunner, stepwiseLogits } from "./passes.ts";

const CASES = [
  "qwen3.5",
  "qwen3.5-tied",
  "qwen3.5-text",
  "llama3",
  "llama-biases",
  "qwen2",
  "qwen3",
  "qwen3-yarn",
  "qwen3.5-yarn",
];

/** With two Gated DeltaNet heads, the rows of their projection end inside 16 bytes, and Hopper has to copy those. */
function expectNoCopies(log) {
  const plans = [H100, RTX_4090].flatMap((target) => log.plans(target));
  const isRagged = ({ op, launches }) => op === "floatGemm" && launches[0].params.epilogue.columns % 8 !== 0;
  const copies = plans.flatMap(({ plan }) =>
    plan.copies.map(({ operand }) => `${plan.op}: ${operand}${isRagged(plan) ? ", ragged" : ""}`),
  );
  expect(copies.filter((it) => it !== "floatGemm: out, ragged")).toEqual([]);
}

const forward = (model, batch, cache) => logitsOf(model, hiddenStates(model, batch, cache));

describeDevices("seeded models", (device) => {
  test.each(CASES)("%s gives transformers' logits, whole and in chunks and steps", async (name) => {
    const seeded = await seededCase(name);
    using log = new CallLog();
    using runner = await openRunner(await writeFolder(seeded), { device });
    // The steps of the second cross the end of a page.
    for (const chunks of [[seeded.ids.length], [1, 2, 37, 20]]) {
      using logits = stepwiseLogits(runner, seeded.ids, chunks);
      expect(await relativeError(logits, seeded.logits)).toBeLessThan(0.03);
      await expectMatch(logits, seeded.logits, { rowError: 0.06 });
    }
    expectNoCopies(log);
  });

  test.each(["qwen3.5", "llama-biases"])("%s stays close in INT8, rotated or not", async (name) => {
    const seeded = await seededCase(name);
    for (const rotate of [true, false]) {
      using runner = await openRunner(await writeFolder(seeded), { device, quantize: "int8", rotate });
      const group = { "qwen3.5": 256, "llama-biases": 16 }[name];
      expect(runner.machine.model.layers[0].down.format).toEqual({
        quantize: "int8",
        rotate: rotate ? group : undefined,
      });
      using logits = stepwiseLogits(runner, seeded.ids, [60]);
      expect(await relativeError(logits, seeded.logits)).toBeLessThan(0.08);
    }
  });

  test.each([
    ["qwen3.5", { quantize: "fp8", block: 128, keepFloat: true }],
    ["llama-biases", { quantize: "fp8" }],
  ])("%s in FP8 follows its rounded weights, row by row", async (name, format) => {
    const seeded = await seededCase(name);
    const folder = await writeFolder(seeded);
    using runner = await openRunner(folder, { device, quantize: "fp8" });
    expect(runner.machine.model.layers[0].mixer.input.format).toEqual(format);
    // Three passes, through two layers of four GEMMs each.
    expect(await compareFp8(folder, device, seeded.ids)).toMatchObject({ faults: [], quantizedCalls: 24 });
  });

  test("prompts of different lengths and replies share a pass, on scattered pages and slots", async () => {
    const seeded = await seededCase("qwen3.5");
    using runner = await openRunner(await writeFolder(seeded), { device });
    using cache = new Cache(device, runner.machine.model.config, { pages: 6, slots: 4, drafts: 0 });
    for (const layer of cache.layers) if ("kCache" in layer) for (const it of Object.values(layer)) it.fill(NaN);
    const other = seeded.ids.toReversed();
    using otherLogits = stepwiseLogits(runner, other, [other.length]);
    const sequences = [
      { all: seeded.ids, want: seeded.logits, pages: [4, 1], slot: 2 },
      { all: other, want: otherLogits, pages: [0], slot: 0 },
      { all: seeded.ids, want: seeded.logits, pages: [5], slot: 3 },
    ];
    const passes = [
      { firsts: [0, 0, 0], ends: [50, 1, 9] },
      { firsts: [50, 1, 9], ends: [70, 30, 10] },
      { firsts: [70, 30, 10], ends: [71, 31, 25], decoding: 2 },
      { firsts: [71, 31, 25], ends: [72, 32, 26], decoding: 3 },
    ];
    for (const { firsts, ends, decoding = 0 } of passes) {
      const chunks = sequences.map((it, n) => ({
        ...it,
        ids: it.all.slice(firsts[n], ends[n]),
        first: firsts[n],
      }));
      using logits = scope(() => {
        const prompts = chunks.slice(decoding);
        const parts = prompts.length > 0 ? [packBatch(device, prompts)] : [];
        if (decoding > 0) parts.unshift(asDecoding(packBatch(device, chunks.slice(0, decoding)), 1));
        return forward(runner.machine.model, parts.reduce(joinBatches), cache);
      });
      let row = 0;
      for (const [n, { want }] of sequences.entries()) {
        const rows = want.narrow(0, firsts[n], ends[n] - firsts[n]);
        await expectMatch(logits.narrow(0, row, rows.shape[0]), rows, { rowError: 0.06 }, `sequence ${n}`);
        row += rows.shape[0];
      }
      expect(logits.shape[0]).toBe(row);
    }
  });

  test("a sequence goes on from the state that another kept inside its prompt", async () => {
    const { ids, logits: want, ...seeded } = await seededCase("qwen3.5");
    using runner = await openRunner(await writeFolder(seeded), { device });
    using cache = new Cache(device, runner.machine.model.config, { pages: 2, slots: 2, drafts: 0 });
    const run = (chunk) =>
      scope(() => forward(runner.machine.model, packBatch(device, [{ pages: [0, 1], slot: 0, ...chunk }]), cache));
    run({ ids: ids.slice(0, 10), first: 0 }).dispose();
    run({ ids: [...ids.slice(10, 41), ...ids.slice(0, 25)], first: 10, keep: { length: 41, slot: 1 } }).dispose();
    using logits = run({ ids: ids.slice(41, 50), first: 41, slot: 1 });
    await expectMatch(logits, want.narrow(0, 41, 9), { rowError: 0.06 });
  });
});

test("YaRN lengthens the context, and by default stretches the config's own", async () => {
  const { config } = await seededCase("qwen3-yarn");
  expect(readConfig(config).maxPositions).toBe(4096);
  expect(readConfig({ ...config, rope_scaling: { type: "yarn", factor: 4 } }).maxPositions).toBe(16_384);
});

test.each([undefined, "int8", "fp8", "int4"])(
  "with the 27B's heads, no operand is copied on a GPU (%s)",
  async (quantize) => {
    const { text_config } = (await seededCase("qwen3.5")).config;
    const heads = {
      num_attention_heads: 24,
      num_key_value_heads: 4,
      linear_num_key_heads: 16,
      linear_num_value_heads: 48,
    };
    const config = readConfig({ ...text_config, ...heads, hidden_size: quantize === "fp8" ? 128 : 64 });
    using log = new CallLog();
    const source = seededWeights(tensorsOf(weightTable(config, { hasDrafts: true })), config);
    using runner = await loadRunner(config, source, { device: cpu, quantize, maxContext: 128, maxRequests: 1 });
    stepwiseLogits(runner, Array(41).fill(1), [40]).dispose();
    expect(log.calls.map(({ op }) => op.name)).toEqual(
      expect.arrayContaining(["gdnStep", "gdnChunked", "pagedAttention", "acceptDrafts"]),
    );
    expectNoCopies(log);
  },
);

test.each([
  [undefined, "addRmsNorm floatGemm floatGemm"],
  ["fp8", "addRmsNorm floatGemm swiglu floatGemm"],
])("a decoding step makes no call but those of its formula (%s)", async (quantize, mlp) => {
  using log = new CallLog();
  using runner = await openRunner(QWEN_CHAT, { device: cpu, quantize, maxContext: 64, drafts: 0 });
  stepwiseLogits(runner, [1, 2], [1]).dispose();
  const deltaNet = `addRmsNorm floatGemm gdnStep floatGemm ${mlp}`;
  const attention = `addRmsNorm floatGemm ropeAppend pagedAttention sigmoidGate floatGemm ${mlp}`;
  const names = log.calls.map(({ op }) => op.name);
  expect(names.slice(names.lastIndexOf("embedding")).join(" ")).toBe(
    `embedding ${deltaNet} ${attention} ${deltaNet} ${attention} addRmsNorm floatGemm sample acceptDrafts copyRows`,
  );
  expectNoCopies(log);
  const fills = log.plans(H100).filter(({ scratches }) => scratches.some(({ zeros }) => zeros === "filled"));
  expect(fills.map(({ plan }) => plan.op)).toEqual([]);
});
