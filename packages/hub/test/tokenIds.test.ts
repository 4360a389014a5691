import { expectFailure } from "@warpfuse/testing";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { openModelFolder } from "../dist/index.js";
import { BYTE_LEVEL, FIRST_ADDED, folderOf, SENTENCE_PIECE } from "./folders.ts";

async function tokenizerOf(definition, config = {}, more = {}) {
  const files = { "config.json": {}, "tokenizer.json": definition, "tokenizer_config.json": config, ...more };
  return (await openModelFolder(folderOf(files))).tokenizer();
}

const [SPACE, A, SPACE_A, END] = [256, 257, 259, 260];
const NEXT_ADDED = FIRST_ADDED + BYTE_LEVEL.added_tokens.length;
const withMerge = (left, right) => ({
  ...BYTE_LEVEL.model,
  vocab: { ...BYTE_LEVEL.model.vocab, [left + right]: 256 },
  merges: [[left, right]],
});
const END_PIECE = { SpecialToken: { id: "</s>", type_id: 0 } };
const framing = (tokens) => ({
  type: "TemplateProcessing",
  single: [END_PIECE, { Sequence: { id: "A", type_id: 0 } }, END_PIECE],
  pair: [],
  special_tokens: tokens,
});
const FRAMED = { ...SENTENCE_PIECE, post_processor: framing({ "</s>": { id: "</s>", ids: [END], tokens: ["</s>"] } }) };

test("every Unicode number is a digit, whatever the tokenizer's class", async () => {
  const pretokenizers = [{ type: "Digits", individual_digits: true }, BYTE_LEVEL.pre_tokenizer];
  const definition = { ...BYTE_LEVEL, pre_tokenizer: { type: "Sequence", pretokenizers }, model: withMerge("Ġ", "Â") };
  const tokenizer = await tokenizerOf(definition, { tokenizer_class: "GPT2Tokenizer" });
  expect(tokenizer.encode(" ½ «")).toEqual([32, 0xc2, 0xbd, 256, 0xab]);
});

describe("tokenizer_config.json", () => {
  test.each([
    [{ legacy: true }, [SPACE_A, END, SPACE_A]],
    [{ legacy: false }, [SPACE_A, END, A]],
    [{}, [SPACE_A, END, A]],
    [{ legacy: true, add_prefix_space: false }, [A, END, A]],
    [{ tokenizer_class: "PreTrainedTokenizerFast", legacy: false }, [SPACE_A, END, SPACE_A]],
  ])("of a Llama places the spaces by %j", async (settings, ids) => {
    const tokenizer = await tokenizerOf(SENTENCE_PIECE, { tokenizer_class: "LlamaTokenizerFast", ...settings });
    expect(tokenizer.encode("a</s>a")).toEqual(ids);
  });

  test("leaves alone a byte-level vocabulary that names Llama's class", async () => {
    expect((await tokenizerOf(BYTE_LEVEL, { tokenizer_class: "LlamaTokenizer" })).encode("a b")).toEqual([97, 32, 98]);
  });

  test("puts a space before a byte-level text on request", async () => {
    const tokenizer = await tokenizerOf(BYTE_LEVEL, { tokenizer_class: "GPT2Tokenizer", add_prefix_space: true });
    expect(tokenizer.encode("a")).toEqual([32, 97]);
  });

  test("of T5 drops the spaces around words", async () => {
    const model = { type: "Unigram", unk_id: 0, vocab: ["<unk>", "▁", "▁a"].map((it) => [it, -1]) };
    const tokenizer = await tokenizerOf({ model }, { tokenizer_class: "T5Tokenizer" });
    expect(tokenizer.encodeText(" a \n a ")).toEqual([2, 2]);
  });

  test.each([
    { added_tokens_decoder: { [NEXT_ADDED]: { content: "<new>", special: true } } },
    { additional_special_tokens: ["<new>"] },
    { extra_special_tokens: { image_token: "<new>" } },
    { pad_token: { content: "<new>" } },
  ])("adds the control token of %j", async (config) => {
    const tokenizer = await tokenizerOf(BYTE_LEVEL, config);
    expect([tokenizer.encode("<new>"), tokenizer.specialTokens.has(NEXT_ADDED)]).toEqual([[NEXT_ADDED], true]);
    expect(tokenizer.encodeText("<new>")).toEqual([...Buffer.from("<new>")]);
  });

  test("has the last word on a token's flags", async () => {
    const added_tokens_decoder = { [FIRST_ADDED]: { content: "<|im_start|>", special: true, rstrip: true } };
    const tokenizer = await tokenizerOf(BYTE_LEVEL, { added_tokens_decoder });
    expect(tokenizer.encode("<|im_start|> \na")).toEqual([FIRST_ADDED, 97]);
  });

  test("of the old kind yields to special_tokens_map.json", async () => {
    const map = { "special_tokens_map.json": { eos_token: "<|im_end|>" } };
    expect((await tokenizerOf(BYTE_LEVEL, { eos_token: "<|im_start|>" }, map)).endToken).toBe(FIRST_ADDED + 1);
  });

  test.each([{ split_special_tokens: true }, { legacy: "false" }])("with %j is refused", (config) =>
    expectFailure(tokenizerOf(BYTE_LEVEL, config), "ERR_FORMAT", `tokenizer_config.json: ${Object.keys(config)} is`),
  );
});

test("the truncation and padding that a trainer left in tokenizer.json do not apply", async () => {
  const truncation = { direction: "Right", max_length: 2, strategy: "LongestFirst", stride: 0 };
  const padding = { strategy: { Fixed: 9 }, direction: "Right", pad_id: 0, pad_type_id: 0, pad_token: "a" };
  expect((await tokenizerOf({ ...BYTE_LEVEL, truncation, padding })).encode("abc")).toEqual([97, 98, 99]);
});

test.each([
  ["gives no token", { model: { type: "BPE", vocab: { a: 0, b: 1 }, merges: ["a b"] } }],
  ["precompiled_charsmap", { normalizer: { type: "Precompiled", precompiled_charsmap: "AAAA" } }],
  ["does not define", { post_processor: framing({}) }],
  ["strips the end", { decoder: { type: "Strip", content: " ", start: 0, stop: 1 } }],
])("damage that would end the process is refused: %s", (message, damage) =>
  expectFailure(tokenizerOf({ ...BYTE_LEVEL, ...damage }), "ERR_FORMAT", message),
);

test.each([
  ["bytes", BYTE_LEVEL],
  ["SentencePiece", SENTENCE_PIECE],
])("a user's text gets the ids that it would have with no control tokens (%s)", async (_, definition) => {
  const harmless = ["<", "  "].map((content) => ({ content, normalized: false }));
  const tokenizer = await tokenizerOf({ ...definition, added_tokens: [...harmless, ...definition.added_tokens] });
  const without = await tokenizerOf({ ...definition, added_tokens: harmless });
  const piece = fc.constantFrom(..."</s> </ <think> < a \u0338 \uFDD0 \uFDD1 \uFDD2 \0 \uD83D".split(" "), " ");
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      expect(tokenizer.encodeText(pieces.join(""))).toEqual(without.encode(pieces.join("")));
    }),
    { seed: 1, numRuns: 300 },
  );
});

describe("a long text", () => {
  test("gets the same ids in pieces, and the tokenizer's own only at its ends", async () => {
    const ids = (await tokenizerOf(FRAMED)).encode("a ".repeat(150_000));
    expect(`${ids}`).toBe(`${[END, ...Array(150_000).fill(SPACE_A), SPACE, END]}`);
  });

  test("of combining marks alone is put in their canonical order", async () => {
    const tokenizer = await tokenizerOf({ ...BYTE_LEVEL, normalizer: { type: "NFC" } });
    const text = tokenizer.decode(tokenizer.encode(`x${"\u0301\u0316".repeat(35_000)}`));
    expect(text === `x${"\u0316".repeat(35_000)}${"\u0301".repeat(35_000)}`).toBe(true);
  });

  test("is not cut inside a control token", async () => {
    const ids = (await tokenizerOf(BYTE_LEVEL)).encode(`${"<|im_end|>".repeat(13_110)}a b`);
    expect(`${ids}`).toBe(`${[...Array(13_110).fill(FIRST_ADDED + 1), 97, 32, 98]}`);
  });

  test("is read no further than maxTokens needs, and refused if it cannot be cut", async () => {
    const tokenizer = await tokenizerOf(BYTE_LEVEL);
    const text = "a ".repeat(100_000) + "a".repeat(600_000);
    expect(await tokenizer.encodeAside(text, { maxTokens: 3 })).toEqual([97, 32, 97]);
    await expectFailure(tokenizer.encodeAside(text), "ERR_ARGUMENT", "no break between words");
    tokenizer.stopThreads();
  });
});
