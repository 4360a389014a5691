// Mixtures of experts. The seeded cases are those of tools/oracle/make_moe_cases.py.
import { join } from "node:path";
import { H100, RTX_4090 } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { quantizeCheckpointFp8 } from "@warpfuse/float-gemm";
import { cpu, describeDevices, expectFailure, expectMatch, temporaryFolder } from "@warpfuse/testing";
import { quantizeCheckpointInt4 } from "@warpfuse/w4a16-gemm";
import { expect, test } from "vitest";
import { loadModel } from "../dist/index.js";
import { chatWithExperts, copiedIntoExperts, withExpertsApart } from "./experts.ts";
import { CHATS, packedCase, seededCase, writeFolder } from "./folders.ts";
import { CallLog, openRunner, stepwiseLogits } from "./passes.ts";

const CONVERTERS = { fp8: quantizeCheckpointFp8, int4: quantizeCheckpointInt4 };
const IDS = CHATS[0].ids.slice(0, 14);
const MLP = "model.language_model.layers.0.mlp";

async function converted(seeded, format, options = {}) {
  const folder = join(temporaryFolder(), format);
  await CONVERTERS[format](await writeFolder(withExpertsApart(seeded)), folder, { device: cpu, ...options });
  return folder;
}

describeDevices("mixtures of experts", (device) => {
  async function logitsOf(folder, { ids }, options = {}) {
    using runner = await openRunner(folder, { device, maxContext: 64, maxRequests: 1, ...options });
    return stepwiseLogits(runner, ids, [3, 11]);
  }

  async function expectClose(logits, want) {
    expect(await relativeError(logits, want)).toBeLessThan(0.03);
    await expectMatch(logits, want, { rowError: 0.06 });
  }

  test.each(["qwen3.5-moe", "qwen3.5-moe-text", "qwen3-moe", "qwen3-moe-sparse"])(
    "%s gives transformers' logits, from fused experts and from single ones",
    async (name) => {
      const seeded = await seededCase(name);
      using fused = await logitsOf(await writeFolder(seeded), seeded);
      await expectClose(fused, seeded.logits);
      using apart = await logitsOf(await writeFolder(withExpertsApart(seeded)), seeded);
      await expectMatch(apart, fused);
    },
  );

  test("a prompt too long to be routed with its norm gives transformers' logits too", async () => {
    const seeded = await seededCase("qwen3.5-moe");
    using runner = await openRunner(await writeFolder(seeded), { device, maxContext: 128, maxRequests: 1 });
    using log = new CallLog();
    using logits = stepwiseLogits(runner, [...seeded.ids, ...Array(48).fill(1)], [64]);
    expect(log.calls.map(({ op }) => op.name).join(" ")).toContain("addRmsNorm floatGemm moeRoute moeExperts");
    await expectClose(logits.narrow(0, 0, seeded.ids.length), seeded.logits);
  });

  test.each(["fp8", "int4"])(
    "routed experts in %s beside a float shared one give transformers' logits",
    async (format) => {
      const seeded = await seededCase("qwen3.5-moe");
      const { logits: want } = await seededCase(`qwen3.5-moe-${format}`);
      using logits = await logitsOf(await converted(seeded, format, { include: /\.experts\./ }), seeded);
      await expectClose(logits, want);
      expect(await relativeError(logits, want)).toBeLessThan(await relativeError(logits, seeded.logits));
    },
  );

  test.each(["fp8", "int4"])(
    "quantize: %s gives the bits of the converted folder, in two calls a layer",
    async (quantize) => {
      const seeded = await seededCase("qwen3.5-moe");
      using stored = await logitsOf(await converted(seeded, quantize), seeded);
      using log = new CallLog();
      using onLoad = await logitsOf(await writeFolder(seeded), seeded, { quantize });
      await expectMatch(onLoad, stored);
      expect(log.calls.map(({ op }) => op.name).join(" ")).toContain("Gemm moeNormRoute moeExperts addRmsNorm");
      const first = log.calls.findIndex(({ op }) => op.name === "moeNormRoute");
      for (const target of [H100, RTX_4090])
        expect(
          log
            .plans(target)
            .slice(first, first + 2)
            .flatMap(({ plan }) => plan.copies),
        ).toEqual([]);
    },
  );

  test.each(["gptq", "gptq-v2-rows", "awq", "pack-quantized", "modelopt-nvfp4", "mxfp4", "mxfp8"])(
    "experts that are copies of an MLP in %s give that MLP's logits",
    async (name) => {
      const packed = await packedCase(name);
      const { dense, mixture } = copiedIntoExperts(packed);
      using want = await logitsOf(await writeFolder(dense), { ids: IDS });
      using logits = await logitsOf(await writeFolder(mixture), { ids: IDS });
      expect(await relativeError(logits, want)).toBeLessThan(0.015);
    },
  );

  test.each([0, 3])("with %i drafts, experts that add up to qwen-chat's MLPs give its reply", async (drafts) => {
    using model = await loadModel(await chatWithExperts(), { device, drafts, maxContext: 256 });
    const { ids, greedy, steps } = CHATS[1];
    const reply = await model.generate({ ids, temperature: 0 });
    expect(reply.ids).toEqual(greedy);
    expect(Math.abs(reply.usage.steps - (drafts ? steps : greedy.length - 1))).toBeLessThanOrEqual(1);
  });

  test("experts that no block of scales fits take FP8 by rows, and are freed after an abort too", async () => {
    const seeded = await seededCase("qwen3-moe");
    const folder = await writeFolder(withExpertsApart(seeded));
    const before = device.memory().liveBytes;
    const reports = [];
    using log = new CallLog();
    (await logitsOf(folder, seeded, { quantize: "fp8", onProgress: (...it) => reports.push(it) })).dispose();
    expect(log.calls.find(({ op }) => op.name === "moeExperts").call.inputs.gateUpScale.shape).toEqual([5, 96, 1]);
    expect(reports.at(-1)[0]).toBe(reports[0][1]);
    const controller = new AbortController();
    let left = 22;
    const onProgress = () => void (left-- === 0 && controller.abort());
    await expect(logitsOf(folder, seeded, { onProgress, signal: controller.signal })).rejects.toThrow("abort");
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });
});

async function expectRefused(folder, code, message, options = {}) {
  const onProgress = () => expect.fail("a weight was read");
  await expectFailure(loadModel(folder, { device: cpu, maxContext: 64, onProgress, ...options }), code, message);
}

test.each([
  [{ num_experts_per_tok: 6 }, "num_experts_per_tok is 6, but there are 5 experts"],
  [{ num_experts: 2000 }, "num_experts"],
  [{ num_local_experts: 4 }, "num_experts is 5, but num_local_experts is 4"],
  [{ norm_topk_prob: "yes" }, "norm_topk_prob"],
  [{ model_type: "qwen3" }, "num_experts is 5"],
  [{ mlp_only_layers: [1] }, 'lacks "model.layers.1.mlp.gate_proj.weight"'],
])("a config with %j is refused", async (fields, message) => {
  const { config, weights } = await seededCase("qwen3-moe");
  await expectRefused(await writeFolder({ config: { ...config, ...fields }, weights }), "ERR_FORMAT", message);
});

test("experts that would not run as they are stored are refused by name", async () => {
  const seeded = await seededCase("qwen3.5-moe");
  const folder = await writeFolder(seeded);
  await expectRefused(folder, "ERR_FORMAT", /experts\.0\.gate_proj\.weight" is to run in INT8/, { quantize: "int8" });
  const mixed = await converted(seeded, "fp8", { exclude: /experts\.3\.up_proj/ });
  await expectRefused(mixed, "ERR_FORMAT", /experts\.3\.up_proj\.weight" is stored unlike/);
  const { mixture } = copiedIntoExperts(await packedCase("gptq-act-order"));
  await expectRefused(await writeFolder(mixture), "ERR_FORMAT", /experts\.0\.gate_proj.*with permuted inputs/);
  const name = `${MLP}.experts.gate_up_proj`;
  const transposed = { ...seeded.weights, [name]: seeded.weights[name].permute(0, 2, 1) };
  await expectRefused(await writeFolder({ ...seeded, weights: transposed }), "ERR_SHAPE", name);
  const { [`${MLP}.experts.4.down_proj.weight`]: _, ...short } = withExpertsApart(seeded).weights;
  await expectRefused(await writeFolder({ ...seeded, weights: short }), "ERR_FORMAT", /lacks .*experts\.4\.down_proj/);
  await expectFailure(
    quantizeCheckpointFp8(folder, join(temporaryFolder(), "fp8"), { device: cpu }),
    "ERR_FORMAT",
    "all of a layer's experts",
  );
});
