// The text encoders of the image models at their real sizes, on weights made on the device.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { clipTable, readClipConfig } from "../../packages/diffusion/dist/encoders/clip.js";
import type { EncoderFiles } from "../../packages/diffusion/dist/encoders/PromptEncoder.js";
import { readQwen3TextConfig, readQwenTextConfig } from "../../packages/diffusion/dist/encoders/qwenConfig.js";
import { qwenTextTable } from "../../packages/diffusion/dist/encoders/qwenText.js";
import { readT5Config, t5Table } from "../../packages/diffusion/dist/encoders/t5.js";
import { openPipelineFolder, type Tokenizer } from "../../packages/hub/dist/index.js";
import {
  qwen3TowerTable,
  qwen25TowerTable,
  readQwen3TowerConfig,
  readQwen25TowerConfig,
} from "../../packages/vision/dist/index.js";
import { scratchFolder } from "./scratchFolder.ts";
import { type FamilyName, seededSource } from "./seededImageModels.ts";

/** One token for each ASCII character, so a template has four times its real length. */
async function characterTokenizer(): Promise<Tokenizer> {
  const characters = [...Array.from({ length: 94 }, (_, i) => String.fromCharCode(33 + i)), "Ġ", "Ċ"];
  const controls = ["im_start", "im_end", "vision_start", "image_pad", "vision_end"].map((it) => `<|${it}|>`);
  const added = controls.map((content, i) => [characters.length + i, { content, special: true }]);
  const named = { bos_token: controls[0], eos_token: controls[1], pad_token: controls[1] };
  const folder = scratchFolder();
  mkdirSync(join(folder, "tokenizer"));
  for (const [file, json] of Object.entries({
    "model_index.json": {},
    "tokenizer/vocab.json": Object.fromEntries(characters.map((it, id) => [it, id])),
    "tokenizer/tokenizer_config.json": {
      tokenizer_class: "Qwen2Tokenizer",
      ...named,
      added_tokens_decoder: Object.fromEntries(added),
    },
  })) {
    writeFileSync(join(folder, file), JSON.stringify(json));
  }
  writeFileSync(join(folder, "tokenizer/merges.txt"), "#version: 0.2\n");
  return (await openPipelineFolder(folder)).tokenizer("tokenizer");
}

/** Tiny ones have one layer and few tokens, to try a tool out on the CPU. */
export function seededEncoderFiles(family: FamilyName, isTiny: boolean): EncoderFiles {
  const size = (real: number, tiny: number): number => (isTiny ? tiny : real);
  const clip = {
    model_type: "clip_text_model",
    hidden_size: 768,
    intermediate_size: size(3072, 8),
    vocab_size: size(49408, 128),
    num_attention_heads: 12,
    num_hidden_layers: size(12, 1),
    eos_token_id: 2,
  };
  const t5 = {
    model_type: "t5",
    feed_forward_proj: "gated-gelu",
    d_model: 4096,
    d_ff: size(10240, 8),
    vocab_size: size(32128, 128),
    num_heads: size(64, 1),
    num_layers: size(24, 1),
  };
  const qwen = {
    model_type: "qwen2_5_vl",
    vocab_size: size(152064, 128),
    hidden_size: 3584,
    intermediate_size: size(18944, 8),
    num_hidden_layers: size(28, 1),
    num_attention_heads: size(28, 1),
    num_key_value_heads: size(4, 1),
    head_dim: 128,
    vision_config: { hidden_size: size(1280, 80), num_heads: size(16, 1), depth: size(32, 1) },
  };
  const qwen3 = {
    ...qwen,
    model_type: "qwen3_vl",
    vocab_size: size(151936, 128),
    hidden_size: 4096,
    intermediate_size: size(12288, 8),
    num_hidden_layers: size(36, 1),
    num_attention_heads: size(32, 1),
    num_key_value_heads: size(8, 1),
    vision_config: {
      hidden_size: size(1152, 72),
      intermediate_size: size(4304, 8),
      num_heads: size(16, 1),
      depth: size(27, 1),
      out_hidden_size: 4096,
      deepstack_visual_indexes: isTiny ? [0] : [8, 16, 24],
    },
  };
  const tables = {
    qwen: {
      text_encoder: [
        qwenTextTable(readQwen3TextConfig(qwen3), []),
        qwen3TowerTable(readQwen3TowerConfig(qwen3.vision_config, "config.json"), []),
      ],
    },
    flux: { text_encoder: clipTable(readClipConfig(clip), []), text_encoder_2: t5Table(readT5Config(t5), []) },
    longcat: {
      text_encoder: [
        qwenTextTable(readQwenTextConfig(qwen), []),
        qwen25TowerTable(readQwen25TowerConfig(qwen.vision_config, "config.json"), []),
      ],
    },
  };
  return {
    config: async (part) => ({ flux: part === "text_encoder" ? clip : t5, longcat: qwen, qwen: qwen3 })[family],
    source: async (part) => seededSource(tables[family][part as "text_encoder"]),
    tokenizer: characterTokenizer,
    imageProcessor: async () => (family === "qwen" ? { patch_size: 16, max_pixels: 2 ** 24 } : {}),
  };
}
