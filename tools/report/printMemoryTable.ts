// What fits which card, from the engine's own sizing of each model's dimensions.
import { WarpfuseError } from "../../packages/core/dist/index.js";
import { loadedBytes, roomOn, type StoredFormats, tensorsOf } from "../../packages/layers/dist/index.js";
import {
  type SizedModel,
  type SizeOptions,
  sizeModel,
  weightBytesOf,
} from "../../packages/llm/dist/engine/sizeModel.js";
import type { DecoderConfig } from "../../packages/llm/dist/models/DecoderConfig.js";
import { readConfig } from "../../packages/llm/dist/models/readConfig.js";
import { weightTable } from "../../packages/llm/dist/models/weightTable.js";
import { qwen3TowerTable } from "../../packages/vision/dist/index.js";
import { qwen27b } from "../gpu/qwen27b.ts";
import { subjectOf } from "../gpu/subjectOf.ts";
import { visionOf } from "../gpu/visionOf.ts";
import { table } from "./markdownTable.ts";

const GIB = 2 ** 30;
const CARDS = [16, 24, 32, 80];

/** Left to the driver and a desktop. */
const TAKEN_GIB = 1;

const QWEN_27B = qwen27b(64, false);
const QWEN_35B = subjectOf({ moe: true, tiny: false }).config;
const MODELS = {
  "Qwen3.5-9B": {
    ...QWEN_27B,
    hidden_size: 4096,
    intermediate_size: 12288,
    num_hidden_layers: 32,
    num_attention_heads: 16,
    linear_num_value_heads: 32,
  },
  "Qwen3.5-27B": QWEN_27B,
  "Qwen3.5-35B-A3B": QWEN_35B,
  "Qwen3-32B": {
    model_type: "qwen3",
    vocab_size: 151936,
    hidden_size: 5120,
    intermediate_size: 25600,
    num_hidden_layers: 64,
    num_attention_heads: 64,
    num_key_value_heads: 8,
    max_position_embeddings: 40960,
  },
};

/** As Qwen's GPTQ releases have it: only the trunk's MLPs, or its routed experts, are in four bits. */
function mlpsInFourBits(config: DecoderConfig): StoredFormats {
  const format = { weightFormat: "w4a16", tensors: {}, group: 128, scaleDtype: "float16" };
  const mlps = tensorsOf(weightTable(config)).filter(({ name }) =>
    name.includes(config.experts ? ".experts." : ".mlp."),
  );
  return new Map(mlps.map(({ name, shape }) => [name, { ...format, shape }]));
}

function contextOn(gibibytes: number, model: SizedModel, options: SizeOptions): string | undefined {
  const memory = () => ({ freeBytes: (gibibytes - TAKEN_GIB) * GIB, reservedBytes: 0, liveBytes: 0 });
  const room = roomOn({ kind: "cuda", info: { name: "the card" }, memory } as Parameters<typeof roomOn>[0]);
  try {
    return `${Math.floor(sizeModel(model, room, options).maxContext / 1024)}K`;
  } catch (error) {
    if (error instanceof WarpfuseError && error.code === "ERR_OUT_OF_MEMORY") return undefined;
    throw error;
  }
}

function rowOf(name: string, weights: string, model: SizedModel, quantize?: SizeOptions["quantize"]): string[] {
  const options = { quantize };
  const cells = CARDS.map((card) => {
    const usual = contextOn(card, model, options);
    const halved = contextOn(card, model, { ...options, kvCache: "fp8" });
    return usual === halved ? (usual ?? "No") : `${usual ?? "No"} / ${halved}`;
  });
  return [
    name,
    weights,
    ((weightBytesOf(model, options) + (model.tower?.weightBytes ?? 0)) / GIB).toFixed(1),
    ...cells,
  ];
}

const rows = Object.entries(MODELS).flatMap(([name, json]) => {
  const config = readConfig(json);
  const vision = name.startsWith("Qwen3.5") ? visionOf(json, false) : undefined;
  const tower = vision && { vision, weightBytes: loadedBytes(qwen3TowerTable(vision.tower, [])) };
  return [
    rowOf(name, "BF16", { config, tower }),
    rowOf(name, "FP8", { config, tower }, "fp8"),
    ...(json === QWEN_27B || json === QWEN_35B
      ? [rowOf(name, "Qwen's GPTQ", { config, tower, stored: mlpsInFourBits(config) }, "int4")]
      : []),
    rowOf(name, "INT4", { config, tower }, "int4"),
  ];
});
console.log(table(["Model", "Weights", "Their GiB", ...CARDS.map((it) => `${it} GB`)], rows));
