import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test, vi } from "vitest";
import { isPipelineFolder, openModelFolder, openPipelineFolder } from "../dist/index.js";
import { BYTE_LEVEL, folderOf, safetensors } from "./folders.ts";
import { COMMIT, mockHub } from "./mockHub.ts";

const POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
const SMALL = { "config.json": { model_type: "llama" }, "tokenizer.json": BYTE_LEVEL };
const SINGLE = { ...SMALL, "model.safetensors": safetensors("w", 1000) };
const SHARDED = {
  ...SMALL,
  "model.safetensors.index.json": { weight_map: { a: "a.safetensors", b: "b.safetensors" } },
  "a.safetensors": safetensors("a", 300_000),
  "b.safetensors": safetensors("b", 10),
  "pytorch_model.bin": "unwanted",
};

async function openWhole(model, options?) {
  const folder = await openModelFolder(model, options);
  await folder.tokenizer();
  return (await folder.weights()).entries.map(({ name }) => name);
}

describe("a folder", () => {
  test("gives its configs and tensors, by path or URL", async () => {
    const path = folderOf({ ...SHARDED, "generation_config.json": '\uFEFF{\r\n"top_k": 2}' });
    expect(await openModelFolder(path)).toMatchObject({
      path,
      config: SMALL["config.json"],
      generationConfig: { top_k: 2 },
    });
    expect(await openWhole(pathToFileURL(path))).toEqual(["a", "b"]);
  });

  test.each([
    [{ "a.gguf": "GGUF" }, "ERR_FILE", 'no config.json; it holds "a.gguf", but GGUF files are not supported'],
    [{ "adapter_config.json": {}, "adapter_model.safetensors": "" }, "ERR_FILE", "merge it into its base model"],
    [{ "model_index.json": {} }, "ERR_FILE", "it is an image pipeline"],
    [{ ...SMALL, "pytorch_model.bin": "PK" }, "ERR_FILE", ".bin files are never opened"],
    [{ ...SMALL, "model.safetensors": POINTER }, "ERR_FORMAT", "git lfs pull"],
    [{ ...SINGLE, "tokenizer.json": POINTER }, "ERR_FORMAT", "git lfs pull"],
    [{ ...SINGLE, "tokenizer.json": {} }, "ERR_FORMAT", "tokenizer.json cannot be used"],
    [{ "config.json": {} }, "ERR_FILE", "no tokenizer.json"],
    ...["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"].map((name) => [
      { ...SINGLE, [name]: '{"a": 1,\n}' },
      "ERR_FORMAT",
      new RegExp(`/${name}: .*a trailing comma before the } at line 2, column 1`),
    ]),
    [{ "config.json": [] }, "ERR_FORMAT", "does not hold a JSON object"],
  ])("with fault %# is refused", (files, code, message) => expectFailure(openWhole(folderOf(files)), code, message));

  test.each([
    [{ signal: 1 }, "signal must be an AbortSignal"],
    [{ onProgress: true }, "onProgress must be a function"],
  ])("is not opened with %j", (options, message) =>
    expectFailure(openModelFolder(folderOf(SMALL), options), "ERR_ARGUMENT", message),
  );

  test("of a language model is not opened as a pipeline", () =>
    expectFailure(openPipelineFolder(folderOf(SINGLE)), "ERR_FILE", "it is one model, not a pipeline"));

  test("that is mistyped is not looked for on the Hub", async () => {
    const hub = await mockHub(SINGLE);
    await expectFailure(openModelFolder("./models/absent"), "ERR_FILE", "./models/absent: there is no such folder");
    await expectFailure(openModelFolder(join(folderOf(SMALL), "config.json")), "ERR_FILE", "give the folder");
    expect(hub.tokens).toEqual([]);
  });

  test("is asked for in place of a GGUF file, however that is named", async () => {
    await mockHub({});
    const folder = folderOf({ "m.gguf": "GGUF", "sha256-00": "GGUF\x03" });
    for (const name of [join(folder, "m.gguf"), join(folder, "sha256-00"), "org/model-GGUF:Q4_K_M", "absent.gguf"]) {
      await expectFailure(openModelFolder(name), "ERR_FILE", /GGUF files are not supported; .* safetensors release/);
    }
  });
});

describe("a Hub id", () => {
  test("downloads what is needed, when it is needed, into Python's layout", async () => {
    const hub = await mockHub(SHARDED);
    vi.stubEnv("HF_TOKEN", "hf_test");
    const onProgress = vi.fn();
    const folder = await openModelFolder("org/model", { onProgress });
    expect(hub.downloads).toEqual(["config.json"]);
    await folder.weights();
    expect(hub.downloads.slice(1).sort()).toEqual(["a.safetensors", "b.safetensors", "model.safetensors.index.json"]);
    const total = SHARDED["a.safetensors"].length + SHARDED["b.safetensors"].length;
    const [last] = onProgress.mock.lastCall;
    expect(last).toMatchObject({ phase: "download", done: total, total, files: [expect.stringMatching(/^[ab]\./)] });
    expect(last.bytesPerSecond).toBeGreaterThan(0);
    const root = join(hub.home, "hub/models--org--model");
    expect([folder.path, readFileSync(join(root, "refs/main"), "utf8")]).toEqual([
      join(root, "snapshots", COMMIT),
      COMMIT,
    ]);
    expect(new Set(hub.tokens)).toEqual(new Set(["Bearer hf_test"]));
  });

  test("opens again with no request, even after two opened it at once", async () => {
    const hub = await mockHub(SHARDED);
    await Promise.all([openWhole("org/model"), openWhole("org/model")]);
    hub.tokens.length = 0;
    expect([await openWhole("org/model"), hub.tokens]).toEqual([["a", "b"], []]);
  });

  test("is a pipeline if it has an index, whatever config lies beside that", async () => {
    const hub = await mockHub({ "config.json": {}, "model_index.json": {} });
    expect([await isPipelineFolder("org/model"), hub.downloads]).toEqual([true, ["model_index.json"]]);
  });

  test("is no pipeline without one, which takes no request once the model is downloaded", async () => {
    const hub = await mockHub(SHARDED);
    expect([await isPipelineFolder("org/model"), hub.downloads]).toEqual([false, []]);
    await openWhole("org/model");
    rmSync(join(hub.root, ".no_exist"), { recursive: true });
    hub.tokens.length = 0;
    expect([await isPipelineFolder("org/model"), hub.tokens]).toEqual([false, []]);
  });

  test("opens offline from a snapshot that has no record of absent files", async () => {
    const hub = await mockHub(SHARDED);
    await openWhole("org/model");
    rmSync(join(hub.home, "hub/models--org--model/.no_exist"), { recursive: true });
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    expect(await openWhole("org/model")).toEqual(["a", "b"]);
    await expectFailure(openWhole("org/other"), "ERR_FILE", "HF_HUB_OFFLINE is set");
  });

  test("downloads only the config of a model that checkConfig refuses", async () => {
    const hub = await mockHub({ ...SINGLE, "generation_config.json": {} });
    const checkConfig = (config) => expect.fail(config.model_type);
    await expect(openWhole("org/model", { checkConfig })).rejects.toThrow("llama");
    expect(hub.downloads).toEqual(["config.json"]);
  });

  test.each([{}, { "config.json": { model_type: "llama" } }])(
    "of GGUF files with %j says what would work",
    async (more) => {
      await mockHub({ "m.Q4_K_M.gguf": "GGUF", "m.Q8_0.gguf": "GGUF", ...more });
      const message = /holds "m.Q4_K_M.gguf" and 1 more, but GGUF .* safetensors release/;
      await expectFailure(openWhole("org/model"), "ERR_FILE", message);
      await expectFailure(openWhole("org/model", { checkConfig: () => expect.fail() }), "ERR_FILE", message);
    },
  );
});

test("a pipeline's parts are downloaded as they are asked for", async () => {
  const stem = "vae/diffusion_pytorch_model";
  const hub = await mockHub({
    ...{ "model_index.json": { a: 1 }, "scheduler/scheduler_config.json": { b: 2 }, "transformer/config.json": {} },
    [`${stem}.safetensors.index.json`]: { weight_map: { w: "one.safetensors" } },
    "vae/one.safetensors": safetensors("w", 10),
  });
  const folder = await openPipelineFolder("some/pipeline");
  expect([folder.index, await folder.config("scheduler")]).toEqual([{ a: 1 }, { b: 2 }]);
  expect((await folder.weights("vae")).entries.map(({ name }) => name)).toEqual(["w"]);
  expect(hub.downloads).toEqual([
    "model_index.json",
    "scheduler/scheduler_config.json",
    `${stem}.safetensors.index.json`,
    "vae/one.safetensors",
  ]);
  await expectFailure(folder.config("vae"), "ERR_FILE", "has no vae/config.json");
  await expectFailure(folder.weights("../a"), "ERR_ARGUMENT", "part must be");
});

test("a tokenizer without tokenizer.json opens offline from a cache that another tool filled", async () => {
  const files = {
    "tokenizer/tokenizer_config.json": { tokenizer_class: "Qwen2Tokenizer" },
    "tokenizer/vocab.json": { a: 7 },
    "tokenizer/merges.txt": "#version: 0.2",
  };
  await mockHub({ "model_index.json": {}, ...files });
  const open = async () => (await openPipelineFolder("some/pipeline")).tokenizer("tokenizer");
  await open();
  rmSync(join(process.env.HF_HOME, "hub/models--some--pipeline/.no_exist"), { recursive: true });
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect((await open()).encodeText("a")).toEqual([7]);
});
