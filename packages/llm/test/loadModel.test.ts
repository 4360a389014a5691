import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { H100 } from "@warpfuse/core";
import { mapTensors, relativeError } from "@warpfuse/core/kit";
import { loadedBytes, roomOn } from "@warpfuse/layers";
import { cpu, describeDevices, expectFailure, expectMatch, freeDropped } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { fitCapacity } from "../dist/engine/fitCapacity.js";
import { loadModel } from "../dist/index.js";
import { draftingOf } from "../dist/models/Drafting.js";
import { readConfig } from "../dist/models/readConfig.js";
import { weightTable } from "../dist/models/weightTable.js";
import { QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";

async function logitsOf(seeded, options) {
  const model = await loadModel(await writeFolder(seeded), options);
  return model.logits(seeded.ids).finally(() => model.dispose());
}

describeDevices("loadModel", (device) => {
  // A device remembers only its highest peak, so ballast lifts the start to it.
  test.each([undefined, "int8", "fp8"])(
    "peaks near the final size, tells its progress and frees all (%s)",
    async (quantize) => {
      await freeDropped();
      using _ballast = device.empty([device.memory().peakBytes], "uint8");
      const before = device.memory().liveBytes;
      const reports = [];
      let peakOfWeights = Infinity;
      const onProgress = (it) => {
        reports.push(it);
        peakOfWeights = device.memory().peakBytes - before;
      };
      const model = await loadModel(QWEN_CHAT, { device, quantize, maxContext: 64, onProgress });
      const final = device.memory().liveBytes - before;
      expect(peakOfWeights).toBeLessThan(1.15 * final);
      // On a GPU the first step borrows room for the products' split sums.
      expect(device.memory().peakBytes - before).toBeLessThan(1.15 * final + (device.kind === "cpu" ? 0 : 2 ** 25));
      expect(reports.length).toBeGreaterThan(40);
      expect(reports.map(({ done }) => done)).toEqual(reports.map(({ done }) => done).sort((a, b) => a - b));
      expect(reports.at(-1)).toEqual({ phase: "load", done: reports[0].total, total: reports[0].total });
      model.dispose();
      expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
    },
  );

  test.each(["an abort", "a file cut short"])("after %s in mid-load, nothing is left", async (fault) => {
    const folder = await writeFolder(await seededCase("qwen3.5"));
    const before = device.memory().liveBytes;
    const controller = new AbortController();
    function onProgress({ done, total }) {
      if (done < total / 2) return;
      if (fault === "an abort") controller.abort(new Error("enough"));
      else truncateSync(join(folder, "model.safetensors"), 100);
    }
    const loading = loadModel(folder, { device, quantize: "int8", onProgress, signal: controller.signal });
    await expect(loading).rejects.toThrow(fault === "an abort" ? "enough" : "model.safetensors");
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test.each(["float64", "float32", "float16"])("casts %s weights, and passes over harmless tensors", async (dtype) => {
    const seeded = await seededCase("llama-biases");
    const weights = mapTensors(seeded.weights, (it) => it.cast(dtype));
    for (const name of ["mtp.fc.weight", "model.visual.pos_embed.weight", "model.rotary_emb.inv_freq"]) {
      weights[name] = cpu.zeros([2], "float32");
    }
    using logits = await logitsOf({ ...seeded, weights }, { device });
    expect(await relativeError(logits, seeded.logits)).toBeLessThan(0.03);
  });

  test("a stored lm_head is used even where the config ties it", async () => {
    const seeded = await seededCase("qwen3");
    using logits = await logitsOf({ ...seeded, config: { ...seeded.config, tie_word_embeddings: true } }, { device });
    await expectMatch(logits, seeded.logits, { rowError: 0.06 });
  });
});

const NORM = "model.norm.weight";
const noProgress = () => expect.fail("a weight was read");

test.each([
  [{ model_type: "gpt2" }, 'model_type is "gpt2", which is not supported'],
  [{ model_type: "mixtral" }, 'model_type is "mixtral"'],
  [{ architectures: ["Qwen3ForSequenceClassification"] }, "the architecture is"],
  [{ hidden_act: "gelu" }, 'hidden_act is "gelu"'],
  [{ use_sliding_window: true }, "use_sliding_window is true"],
  [{ model_type: "llama", sliding_window: 4096 }, "sliding_window is 4096"],
  [{ layer_types: ["full_attention", "sliding_attention"] }, "layer_types[1]"],
  [{ layer_types: ["full_attention", "linear_attention"] }, "one of layer_types"],
  [{ layer_types: ["full_attention"] }, "names 1 layers"],
  [{ rope_scaling: { type: "dynamic", factor: 4 } }, /rope_scaling.rope_type must be .*, but is "dynamic"/],
  [{ rope_parameters: { rope_type: "linear" } }, "rope_parameters.factor"],
  [{ rope_parameters: { rope_type: "default", mscale: 2 } }, "mscale"],
  [{ partial_rotary_factor: 0.5 }, "partial_rotary_factor is 0.5"],
  [{ quantization_config: { quant_method: "bitsandbytes" } }, "quantization_config.quant_method"],
  [{ head_dim: 96 }, "head_dim is 96"],
  [{ num_key_value_heads: 3 }, "no multiple"],
  [{ hidden_size: "128" }, 'config.json: hidden_size is "128": expected number'],
  [{ vocab_size: undefined }, "config.json: vocab_size is missing"],
  [{ num_hidden_layers: 1e9 }, "num_hidden_layers"],
  [{ num_hidden_layers: 3 }, 'lacks "model.layers.2.input_layernorm.weight" and 10 more'],
  [{ num_hidden_layers: 1 }, /holds "model.layers.1.* and 10 more/],
])("a config with %j is refused before the load", async (change, message) => {
  const { config, weights } = await seededCase("qwen3");
  const folder = await writeFolder({ config: { ...config, ...change }, weights });
  await expectFailure(loadModel(folder, { device: cpu, onProgress: noProgress }), "ERR_FORMAT", message);
});

test.each([
  ["misshapen", cpu.zeros([127], "bfloat16"), "ERR_SHAPE"],
  ["quantised", cpu.zeros([128], "int8"), "ERR_DTYPE"],
])("a %s tensor is refused before the load", async (_, tensor, code) => {
  const { config, weights } = await seededCase("qwen3");
  const folder = await writeFolder({ config, weights: { ...weights, [NORM]: tensor } });
  await expectFailure(loadModel(folder, { device: cpu, onProgress: noProgress }), code, NORM);
});

test.each([
  [{ drafts: 8 }, "drafts must be"],
  [{ maxRequests: 0 }, "maxRequests must be"],
  [{ cacheBytes: 0.5 }, "cacheBytes must be"],
  [{ prefixCache: "no" }, "prefixCache must be"],
  [{ kvCache: "int8" }, 'kvCache must be "bfloat16" or "fp8"'],
  [{ state: "fp8" }, 'state must be "float32" or "bfloat16"'],
  [{ communicator: {} }, "communicator must be"],
  [{ quantize: "fp4" }, 'quantize must be "int8", "fp8" or "int4"'],
  [{ quantize: "fp8", rotate: true }, 'rotate needs quantize: "int8"'],
  [{ rotate: false }, "rotate needs quantize"],
  [{ maxContext: 0 }, "maxContext must be"],
  [{ maxContext: 262145 }, "the model has 262144 positions"],
  [{ quantise: "int8" }, '"quantise" is unknown'],
])("the options %j are refused", async (options, message) => {
  await expectFailure(loadModel(QWEN_CHAT, { device: cpu, ...options }), "ERR_ARGUMENT", message);
});

test.each([
  [{ top_p: 2 }, "generation_config.json: top_p is 2"],
  [{ eos_token_id: "end" }, "eos_token_id"],
])("the generation config %j is refused before the load", async (defaults, message) => {
  const folder = await writeFolder(await seededCase("qwen3"));
  writeFileSync(join(folder, "generation_config.json"), JSON.stringify(defaults));
  await expectFailure(loadModel(folder, { device: cpu, onProgress: noProgress }), "ERR_FORMAT", message);
});

test("a budget must hold one request", async () => {
  const folder = await writeFolder(await seededCase("qwen3"));
  await expectFailure(loadModel(folder, { device: cpu, cacheBytes: 100 }), "ERR_OUT_OF_MEMORY", "cacheBytes is 100");
  using model = await loadModel(folder, { device: cpu, cacheBytes: 2 ** 19 });
  const ids = Array(model.maxContext).fill(1);
  await expectFailure(model.generate({ ids }), "ERR_ARGUMENT", `the prompt has ${ids.length} tokens`);
  expect(model.maxContext).toBeLessThan(1024);
});

test("a model too large for the device is refused by its config", async () => {
  const { config } = await seededCase("qwen3");
  const folder = await writeFolder({
    config: { ...config, hidden_size: 2 ** 20, intermediate_size: 2 ** 22 },
    weights: {},
  });
  await expectFailure(loadModel(folder, { device: cpu }), "ERR_OUT_OF_MEMORY", "the model is too large");
});

test("the context is cut to the card, and a model that cannot fit is refused", () => {
  const sizes = { vocab_size: 128256, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32 };
  const heads = { num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 131072 };
  const config = readConfig({ model_type: "llama", ...sizes, ...heads });
  const bytes = loadedBytes(weightTable(config));
  expect(bytes).toBe(2 * 8_030_261_248);
  const card = (gibibytes) => ({
    info: { ...H100, totalMemory: gibibytes * 2 ** 30 },
    memory: () => ({ liveBytes: 0, reservedBytes: 0, freeBytes: gibibytes * 2 ** 30 }),
  });
  const fitContext = (card, maxContext) =>
    fitCapacity(config, bytes, roomOn(card), draftingOf(config, [], 0), { maxContext }).maxContext;
  expect(fitContext(card(80))).toBe(131072);
  const cut = fitContext(card(24));
  expect(cut).toBeGreaterThan(32768);
  expect(bytes + cut * 2 ** 17).toBeLessThan(22 * 2 ** 30);
  expectFailure(() => fitContext(card(24), 2 * cut), "ERR_OUT_OF_MEMORY", /at most \d+ tokens fit/);
  expectFailure(() => fitContext(card(16)), "ERR_OUT_OF_MEMORY", "the model is too large");
});
