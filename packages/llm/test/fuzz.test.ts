import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isRecord } from "@warpfuse/core/kit";
import { openModelFolder } from "@warpfuse/hub";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { everyMutation, someMutations, unclearFailures } from "../../core/test/mutations.ts";
import { loadModel } from "../dist/index.js";
import { readConfig } from "../dist/models/readConfig.js";
import { readDefaults, warnOfIgnored } from "../dist/text/readDefaults.js";
import { QWEN_CHAT, seededCase } from "./folders.ts";

vi.spyOn(process, "emitWarning").mockImplementation(() => {});
vi.spyOn(console, "warn").mockImplementation(() => {});

const jsonOf = (file: string, model = "qwen-chat") =>
  JSON.parse(readFileSync(join(QWEN_CHAT, "..", model, file), "utf8"));

/** The folder's reader refuses a file that holds anything else. */
const asObject = (text: string) => [JSON.parse(text || "null")].find(isRecord) ?? {};

function copyOfModel(): string {
  const folder = temporaryFolder();
  cpSync(QWEN_CHAT, folder, { recursive: true });
  return folder;
}

test.each(["qwen-chat", "qwen-fp8", "llama3", "qwen3-yarn"])(
  "a damaged config of %s is refused, or gives finite angles",
  async (name) => {
    const json = name.startsWith("qwen-") ? jsonOf("config.json", name) : (await seededCase(name)).config;
    const failures = await unclearFailures(everyMutation(json), (text) => {
      const { frequencies, ropeGain } = readConfig(asObject(text)).attention;
      expect(Float32Array.of(ropeGain, ...frequencies).every(Number.isFinite)).toBe(true);
    });
    expect(failures).toEqual([]);
  },
);

test("damaged defaults are refused or warned of", async () => {
  const more = { max_length: 9, max_new_tokens: 9, stop_strings: ["a"], num_beams: 1, bad_words_ids: [] };
  const failures = await unclearFailures(everyMutation({ ...jsonOf("generation_config.json"), ...more }), (text) => {
    const generationConfig = asObject(text);
    readDefaults({ config: {}, generationConfig });
    warnOfIgnored(generationConfig, 64);
  });
  expect(failures).toEqual([]);
});

test("a folder with a damaged config is refused, or loads", async () => {
  const folder = copyOfModel();
  const failures = await unclearFailures(someMutations(jsonOf("config.json"), 100), async (text) => {
    writeFileSync(join(folder, "config.json"), text);
    (await loadModel(folder, { device: cpu, maxContext: 64 })).dispose();
  });
  expect(failures).toEqual([]);
});

test("a damaged index of shards is refused, or lists tensors", async () => {
  const [folder, file] = [copyOfModel(), "model.safetensors.index.json"];
  const index = { weight_map: Object.fromEntries(Object.entries(jsonOf(file).weight_map).slice(0, 2)) };
  const failures = await unclearFailures(everyMutation(index), async (text) => {
    writeFileSync(join(folder, file), text);
    await (await openModelFolder(folder)).weights();
  });
  expect(failures).toEqual([]);
});

test.each(["tokenizer_config.json", "tokenizer.json"])("a damaged %s is refused, or tokenises", async (file) => {
  const [folder, json] = [copyOfModel(), jsonOf(file)];
  if (json.model) {
    json.model.vocab = Object.fromEntries(Object.entries(json.model.vocab).filter(([it]) => /^[Hi]$/.test(it)));
    json.model.merges = [["H", "i"]];
    json.added_tokens.length = 2;
  }
  const failures = await unclearFailures(someMutations(json, 300), async (text) => {
    writeFileSync(join(folder, file), text);
    const tokenizer = await (await openModelFolder(folder)).tokenizer();
    tokenizer.decode([
      ...tokenizer.encode("Hi"),
      ...tokenizer.encodeChat({ messages: [{ role: "user", content: "Hi" }] }),
    ]);
  });
  expect(failures).toEqual([]);
});
