import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "@warpfuse/testing";

export const ADDED = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_response>", "<OK>"];
export const FIRST_ADDED = 256;

/** GPT-2's printable stand-in for each byte. */
function byteAlphabet(): string[] {
  let spare = 256;
  const isPrintable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  return Array.from({ length: 256 }, (_, byte) => String.fromCodePoint(isPrintable(byte) ? byte : spare++));
}

const bpe = (tokens: string[], rest = {}) => ({
  type: "BPE",
  vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
  merges: [],
  ...rest,
});

const BYTES = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false };

/** A token for each byte, with that byte as its id. */
export const BYTE_LEVEL = {
  added_tokens: ADDED.map((content, index) => ({ id: FIRST_ADDED + index, content, special: index < 2 })),
  normalizer: { type: "NFC" },
  pre_tokenizer: BYTES,
  post_processor: null,
  decoder: BYTES,
  model: bpe(byteAlphabet()),
};

const replace = (from: string, content: string) => ({ type: "Replace", pattern: { String: from }, content });
const byteTokens = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);

/** Llama 2's pipeline, on a tiny vocabulary. */
export const SENTENCE_PIECE = {
  added_tokens: [{ id: 260, content: "</s>", special: true }],
  normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, replace(" ", "▁")] },
  pre_tokenizer: null,
  post_processor: null,
  decoder: {
    type: "Sequence",
    decoders: [
      replace("▁", " "),
      { type: "ByteFallback" },
      { type: "Fuse" },
      { type: "Strip", content: " ", start: 1, stop: 0 },
    ],
  },
  model: bpe([...byteTokens, "▁", "a", "b", "▁a"], { merges: [["▁", "a"]], byte_fallback: true }),
};

export const asBytes = (content: unknown): Buffer =>
  Buffer.isBuffer(content) ? content : Buffer.from(typeof content === "string" ? content : JSON.stringify(content));

export function folderOf(files: Record<string, unknown>): string {
  const folder = join(temporaryFolder(), "model");
  mkdirSync(folder);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), asBytes(content));
  return folder;
}

/** A safetensors file of one byte tensor. */
export function safetensors(name: string, bytes: number): Buffer {
  const header = asBytes({ [name]: { dtype: "U8", shape: [bytes], data_offsets: [0, bytes] } });
  const length = Buffer.alloc(8);
  length.writeUInt32LE(header.length);
  return Buffer.concat([length, header, Buffer.alloc(bytes, 7)]);
}
