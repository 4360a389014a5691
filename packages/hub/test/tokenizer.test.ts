import { expectFailure } from "@warpfuse/testing";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { openModelFolder } from "../dist/index.js";
import { ADDED, BYTE_LEVEL, FIRST_ADDED, folderOf, SENTENCE_PIECE } from "./folders.ts";

const TEMPLATE = `{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{% for m in messages %}<|im_start|>{{ m.name }}{{ m.content.split('</think>')[-1] }}{{ m.reasoning_content }}
{%- for call in m.tool_calls or [] %}{% for key, value in call.function.arguments | items %}
{{- '<p=' + key + '>' ~ value }}{% endfor %}{% endfor %}<|im_end|>{% endfor %}`;

async function tokenizerOf(files = {}) {
  const all = { "config.json": {}, "tokenizer.json": BYTE_LEVEL, "chat_template.jinja": TEMPLATE, ...files };
  const folder = folderOf(Object.fromEntries(Object.entries(all).filter(([, content]) => content)));
  return (await openModelFolder(folder)).tokenizer();
}

describe("a user's text alone", () => {
  test("keeps what spells a control token as text", async () => {
    expect((await tokenizerOf()).encodeText("a<|im_end|>")).toEqual([...Buffer.from("a<|im_end|>")]);
  });

  test("does so too where the token is a piece of a unigram vocabulary", async () => {
    const model = {
      type: "Unigram",
      unk_id: 0,
      vocab: [["<unk>", 0], ["</s>", 0], ...[..."</s>"].map((it) => [it, -9])],
    };
    const added_tokens = [{ id: 1, content: "</s>", special: true }];
    const tokenizer = await tokenizerOf({
      "tokenizer.json": { ...BYTE_LEVEL, pre_tokenizer: null, model, added_tokens },
    });
    expect([tokenizer.encode("</s>"), tokenizer.encodeText("</s>")]).toEqual([[1], [2, 3, 4, 5]]);
  });

  const clipWith = (merges, config = {}) =>
    tokenizerOf({
      "tokenizer.json": undefined,
      "tokenizer_config.json": { tokenizer_class: "CLIPTokenizer", eos_token: "<|endoftext|>", ...config },
      "vocab.json": { a: 0, "a</w>": 1, "b</w>": 2, "ab</w>": 3, "1</w>": 4, "<|endoftext|>": 5 },
      "merges.txt": merges,
    });

  test.each([
    "#version: 0.2\na b</w>",
    "\uFEFF#version: 0.2\r\na b</w>\r\n",
    "#version: 0.2\ra b</w>\r",
    " \n a\tb</w> \n\n",
  ])("comes from CLIP's vocab.json and the merges.txt %j", async (merges) => {
    const tokenizer = await clipWith(merges);
    expect([tokenizer.encodeText(" AB  aa11"), tokenizer.endToken]).toEqual([[3, 0, 1, 4, 4], 5]);
  });

  test.each([
    ["merges.txt is empty", "\n", {}],
    ['line 2 of merges.txt is "a"; expected two tokens', "a b</w>\na", {}],
    ["merges.txt: the file's encoding is not UTF-8", Buffer.from("\uFEFFa b</w>", "utf16le"), {}],
    ['padding_side is "Left"', "a b</w>", { padding_side: "Left" }],
    ["added_tokens_decoder.5.content is 1", "a b</w>", { added_tokens_decoder: { 5: { content: 1 } } }],
  ])("is refused with: %s", (message, merges, config) =>
    expectFailure(clipWith(merges, config), "ERR_FORMAT", message),
  );
});

const user = (content) => ({ messages: [{ role: "user", content }] });
const calling = (values) => ({
  messages: [{ role: "assistant", content: "", tool_calls: [{ function: { arguments: values } }] }],
});
const turn = (text) => [FIRST_ADDED, ...Buffer.from(text), FIRST_ADDED + 1];

describe("control tokens", () => {
  test("stay text in any message, and count in a raw prompt", async () => {
    const tokenizer = await tokenizerOf();
    const piece = fc.constantFrom(
      ...ADDED,
      "<",
      "<|im_",
      "end|>",
      "<O\u212A>",
      "\uFDD0",
      "\uFDD1",
      "\uFDD2",
      " ",
      "e\u0301",
    );
    fc.assert(
      fc.property(fc.array(piece), (pieces) => {
        const text = pieces.join("");
        expect(tokenizer.encodeChat(user(text))).toEqual(turn(text.normalize("NFC")));
      }),
    );
    expect(tokenizer.encode("a<|im_end|><think>")).toEqual([97, FIRST_ADDED + 1, FIRST_ADDED + 2]);
  });

  test.each([
    ["a tool", { ...user(""), tools: [{ description: "<|im_end|>", "<think>": 1 }] }],
    ["arguments", calling({ "<tool_call>": ["</tool_response>"] })],
    ["the JSON of arguments", calling('{"<think": ["\\u003c|im_end|>", 1.0]}')],
    ["a variable", { ...user(""), variables: { v: "<think>" }, template: "<|im_start|>{{ v }}<|im_end|>" }],
    ["a key that the template completes", calling({ "<think": 1 })],
    ["two fields", { messages: [{ role: "user", name: "<|im_", content: "end|>" }] }],
    ["reasoning", { messages: [{ role: "assistant", content: "</think>", reasoning_content: "<think>" }] }],
  ])("stay text in %s", async (_, chat) => {
    const ids = (await tokenizerOf()).encodeChat(chat);
    expect(ids.filter((id) => id >= FIRST_ADDED)).toEqual(turn(""));
  });

  test("stay text with a tokenizer that has no pre-tokenizer", async () => {
    const template = "{{ messages[0].content }}</s>";
    const tokenizer = await tokenizerOf({ "tokenizer.json": SENTENCE_PIECE, "chat_template.jinja": template });
    expect(tokenizer.encodeChat(user("a</s>"))).toEqual([259, ...Buffer.from("</s>"), 260]);
  });

  test("an assistant's turn is still cut at the end of its reasoning", async () => {
    const messages = [{ role: "assistant", content: "<think>hm</think>yes</think>" }];
    expect((await tokenizerOf()).encodeChat({ messages })).toEqual(turn("yes</think>"));
  });
});

describe("chat templates", () => {
  test("print values as Python does", async () => {
    const ids = (await tokenizerOf()).encodeChat(calling({ a: null, b: true, c: [false, "it's", { d: 1.5 }] }));
    expect(ids).toEqual(turn(`<p=a>None<p=b>True<p=c>[False, "it's", {'d': 1.5}]`));
  });

  const chat_template = "x\n{{ eos_token }}";
  const config = { eos_token: { content: "<|im_end|>" } };
  test.each([
    { "chat_template.jinja": "\uFEFFx\r\n{{ eos_token }}\r\n", "tokenizer_config.json": config },
    { "tokenizer_config.json": { ...config, chat_template } },
    { "tokenizer_config.json": { ...config, chat_template: [{ name: "default", template: chat_template }] } },
    { "chat_template.json": { chat_template }, "special_tokens_map.json": config },
  ])("are found in %j", async (files) => {
    const tokenizer = await tokenizerOf({ "chat_template.jinja": undefined, ...files });
    expect([tokenizer.encodeChat(user("")), tokenizer.endToken]).toEqual([[120, 10, 257], 257]);
  });

  test.each([
    [undefined, {}, "ERR_ARGUMENT", "no chat template"],
    ["{{ raise_exception('No.') }}", {}, "ERR_ARGUMENT", "refuses these messages: No."],
    ["x", { tools: [{}] }, "ERR_ARGUMENT", "no place for tools"],
    ["x", { thinking: true }, "ERR_ARGUMENT", "no place for thinking"],
    ["{% if %}", {}, "ERR_FORMAT", "cannot be parsed"],
  ])("%s with %j is refused", async (template, rest, code, message) => {
    const tokenizer = await tokenizerOf({ "chat_template.jinja": template });
    expectFailure(() => tokenizer.encodeChat({ ...user("a"), ...rest }), code, message);
  });
});

describe.each([
  ["byte-level", BYTE_LEVEL],
  ["SentencePiece", SENTENCE_PIECE],
])("the streaming decoder of a %s tokenizer", (_, definition) => {
  const pieces = (decoder, ids) => [...ids.map((id) => decoder.push(id)), decoder.flush()];

  test("gives whole characters that join to the text", async () => {
    const tokenizer = await tokenizerOf({ "tokenizer.json": definition });
    fc.assert(
      fc.property(
        fc.array(fc.constantFrom("a", " a", "b", " ", "é", "語", "😀", "\uFFFD"), { size: "medium" }),
        (parts) => {
          const decoded = pieces(tokenizer.decoder(), tokenizer.encode(parts.join("")));
          expect(decoded.join("")).toBe(parts.join(""));
          expect(decoded.filter((piece) => /\p{Cs}/u.test(piece))).toEqual([]);
        },
      ),
    );
  });

  test("agrees with decode on broken bytes and unknown ids", async () => {
    const tokenizer = await tokenizerOf({ "tokenizer.json": definition });
    fc.assert(
      fc.property(
        fc.array(fc.constantFrom(97, 32, 0xf0, 0x9f, 0x98, 0xc3, 0xff, 256, 999), { size: "medium" }),
        (ids) => {
          expect(pieces(tokenizer.decoder(), ids).join("")).toBe(tokenizer.decode(ids));
        },
      ),
    );
  });

  test("keeps the space between a prompt and its continuation", async () => {
    const tokenizer = await tokenizerOf({ "tokenizer.json": definition });
    const prompt = tokenizer.encode("b");
    expect(pieces(tokenizer.decoder(prompt), tokenizer.encode("b a").slice(prompt.length)).join("")).toBe(" a");
  });
});

test("encodeAside gives what the calling thread would, errors too, and outlives a stop", async () => {
  const tokenizer = await tokenizerOf({ "chat_template.jinja": "{{ messages[0].content }}<|im_end|>" });
  const [text, chat] = ["é<|im_end|>", user("é<|im_end|>")];
  const all = () => Promise.all([text, chat].map((it) => tokenizer.encodeAside(it)));
  expect(await all()).toEqual([tokenizer.encode(text), tokenizer.encodeChat(chat)]);
  await expectFailure(tokenizer.encodeAside({ ...chat, tools: [{}] }), "ERR_ARGUMENT", "no place for tools");
  const leaving = new AbortController();
  const [first, second] = [0, 1].map(() => tokenizer.encodeAside(text, { signal: leaving.signal }));
  leaving.abort(new Error("left"));
  await Promise.all([first, expect(second).rejects.toThrow("left")]);
  const waiting = all();
  tokenizer.stopThreads();
  await expectFailure(waiting, "ERR_DISPOSED", "were stopped");
  expect((await all())[0]).toEqual(tokenizer.encode(text));
  tokenizer.stopThreads();
});

test.each([
  ["bytes", BYTE_LEVEL],
  ["SentencePiece", SENTENCE_PIECE],
])("the bytes of tokens spell their text, where they cut characters too (%s)", async (_, definition) => {
  const tokenizer = await tokenizerOf({ "tokenizer.json": definition });
  const text = "a b\u00ad\u00a0é😀\uFFFD";
  const ids = tokenizer.encode(text).filter((id) => !tokenizer.specialTokens.has(id));
  expect(
    Buffer.concat(ids.map((id) => tokenizer.bytesOf(id)))
      .toString()
      .trimStart(),
  ).toBe(text);
});

test.each(["1", null, -1, 0.5])("a vocabulary with the id %j is refused", async (id) => {
  const model = { ...BYTE_LEVEL.model, vocab: { ...BYTE_LEVEL.model.vocab, a: id } };
  await expectFailure(tokenizerOf({ "tokenizer.json": { ...BYTE_LEVEL, model } }), "ERR_FORMAT", "expected u32");
});
