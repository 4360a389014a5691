import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expectFailure } from "@warpfuse/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openModelFolder } from "../dist/index.js";
import { BYTE_LEVEL, safetensors } from "./folders.ts";
import { listen, mockHub, refuse } from "./mockHub.ts";

const NAME = "model.safetensors";
const WEIGHTS = safetensors("w", 1000);
const MODEL = { "config.json": { a: 1 }, "tokenizer.json": BYTE_LEVEL, [NAME]: WEIGHTS };

const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
const open = (options?) => openModelFolder("org/model", options);
const blobsOf = (hub) => readdirSync(join(hub.root, "blobs"));

/** A model whose next request is for its weights. */
async function opened(options?) {
  const hub = await mockHub(MODEL);
  const folder = await open(options);
  hub.downloads.length = 0;
  const expectWhole = async (from = folder) => {
    await from.weights();
    expect(readFileSync(join(folder.path, NAME))).toEqual(WEIGHTS);
    expect(blobsOf(hub)).toHaveLength(2);
  };
  return { hub, folder, expectWhole };
}

const stall = ({ response }) => response.write(WEIGHTS.subarray(0, 20));
const cutShort = ({ response }) => response.end(WEIGHTS.subarray(0, 20));
const damage = ({ response }) => response.end(WEIGHTS.toReversed());

describe("a download", () => {
  test("goes on from where a dropped connection left it", async () => {
    let drop = () => {};
    const { hub, expectWhole } = await opened({ onProgress: () => drop() });
    hub.mishaps = [
      (it) => {
        drop = () => it.response.destroy();
        stall(it);
      },
      (it) => {
        drop = () => {};
        hub.answer(it);
      },
    ];
    await expectWhole();
    expect(hub.downloads).toEqual([NAME, `${NAME} bytes=20-`]);
  });

  test.each([
    ["a stall", [stall]],
    ["silence", [() => {}]],
    ["a short body", [cutShort]],
    ["a server that ignores ranges", [cutShort, ({ response }) => response.end(WEIGHTS)]],
    ["a 429 and a 503", [refuse(429, { ratelimit: '"resolvers";r=0;t=0' }), refuse(503)]],
    ["damage", [damage]],
    ["too long a body", [({ response }) => response.end(Buffer.concat([WEIGHTS, WEIGHTS]))]],
  ])("outlasts %s", async (_, mishaps) => {
    const { hub, expectWhole } = await opened();
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5");
    hub.mishaps = [...mishaps];
    await expectWhole();
  });

  test("counts only the failures since its last progress", async () => {
    const { hub, expectWhole } = await opened();
    hub.mishaps = [...Array(5).fill(refuse(503)), cutShort, ...Array(4).fill(refuse(503))];
    await expectWhole();
  });

  test("that was given up is resumed by the next run", async () => {
    const { hub, folder, expectWhole } = await opened();
    hub.mishaps = [cutShort, ...Array(5).fill(refuse(503))];
    await expectFailure(folder.weights(), "ERR_FILE", "HTTP 503");
    hub.downloads.length = 0;
    await expectWhole(await open());
    expect(hub.downloads).toEqual([`${NAME} bytes=20-`]);
  });

  test("does not wait an hour for a server that asks for it", async () => {
    const { hub, folder } = await opened();
    hub.mishaps = [refuse(429, { "retry-after": new Date(Date.now() + 3.6e6).toUTCString() })];
    await expectFailure(folder.weights(), "ERR_FILE", "limits the rate");
  });

  test.each([NAME, "tokenizer.json"])("of %s with other bytes never enters the cache", async (name) => {
    const { hub, folder } = await opened();
    hub.always = ({ response }) => response.end(Buffer.alloc(hub.entry(name).size));
    const fetching = name === NAME ? folder.weights() : folder.tokenizer();
    await expectFailure(fetching, "ERR_FILE", `the download of ${name} does not match its hash`);
    expect(blobsOf(hub)).toHaveLength(1);
  });

  test("stops at its signal, and keeps what it has", async () => {
    const controller = new AbortController();
    const onProgress = ({ files }) => files.includes(NAME) && controller.abort(new Error("enough"));
    const { hub, folder, expectWhole } = await opened({ signal: controller.signal, onProgress });
    hub.mishaps = [stall];
    await expect(folder.weights()).rejects.toThrow("enough");
    await expectWhole(await open());
    expect(hub.downloads).toEqual([NAME, `${NAME} bytes=20-`]);
  });

  test("waits for another process, and takes over when that is killed", async () => {
    let onWaiting = () => {};
    const { hub, expectWhole } = await opened({ onProgress: () => onWaiting() });
    hub.mishaps = [hub.answer, stall];
    const program = `const hub = await import(${JSON.stringify(new URL("../dist/index.js", import.meta.url))});
      await (await hub.openModelFolder("org/model", { onProgress: () => console.log() })).weights();`;
    const other = spawn(process.execPath, ["--input-type=module", "-e", program]);
    onTestFinished(() => void other.kill());
    await once(other.stdout, "data");
    onWaiting = () => other.kill("SIGKILL");
    await expectWhole();
    expect([other.signalCode, hub.downloads]).toEqual(["SIGKILL", [NAME, `${NAME} bytes=20-`]]);
  });

  test("takes over from a host that has gone silent, and starts again if its part is damaged", async () => {
    const { hub, expectWhole } = await opened();
    const partial = join(hub.root, "blobs", `${hub.entry(NAME).lfs.oid}.warpfuse-other-1-0.incomplete`);
    writeFileSync(partial, "wrong");
    utimesSync(partial, 0, 0);
    await expectWhole();
    expect(hub.downloads).toEqual([`${NAME} bytes=5-`, NAME]);
  });

  test("is made once for all that want it together", async () => {
    const { hub, expectWhole } = await opened();
    const folders = await Promise.all([open(), open(), open()]);
    await Promise.all(folders.map(expectWhole));
    expect(hub.downloads).toEqual([NAME]);
  });

  test("fetches shards side by side, and one's failure stops the others", async () => {
    const shards = { "a.safetensors": safetensors("a", 1), "b.safetensors": safetensors("b", 1) };
    const index = { weight_map: { a: "a.safetensors", b: "b.safetensors" } };
    const hub = await mockHub({ "config.json": {}, [`${NAME}.index.json`]: index, ...shards });
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "1000");
    const folder = await open();
    hub.mishaps = [hub.answer, () => {}, refuse(404)];
    await expectFailure(folder.weights(), "ERR_FILE", /the Hub lists [ab].safetensors, but does not serve it/);
    expect(blobsOf(hub)).toHaveLength(2);
  });
});

describe("the Hub's refusal", () => {
  test.each([
    [refuse(401), "set a valid HF_TOKEN"],
    [refuse(401, { "x-error-code": "GatedRepo" }), "the model is gated"],
    [refuse(403), "accept the model's terms"],
    [refuse(404), "no such folder, and no such model"],
  ])("%# is explained, and not retried", async (refusal, message) => {
    (await mockHub(MODEL)).mishaps = [refusal];
    await expectFailure(open(), "ERR_FILE", message);
  });

  test("to show a hash asks for a token", async () => {
    (await mockHub(MODEL)).isMasked = true;
    await expectFailure((await open()).weights(), "ERR_FILE", /gated.* HF_TOKEN/);
  });

  test("is told from a login page", async () => {
    (await mockHub(MODEL)).always = ({ response }) => response.end("<html>");
    await expectFailure(open(), "ERR_FORMAT", "does not answer as the Hub does");
  });

  test("of a listing is retried", async () => {
    const hub = await mockHub(MODEL);
    hub.mishaps = [refuse(502), hub.answer, refuse(429), ({ response }) => response.destroy()];
    expect((await open()).config).toEqual({ a: 1 });
  });
});

describe("a model that another tool cached", () => {
  async function cached(files = MODEL) {
    const hub = await mockHub(files);
    const folder = await open();
    await Promise.all([folder.weights(), folder.tokenizer()]);
    rmSync(join(hub.root, ".no_exist"), { recursive: true });
    return { hub, path: folder.path };
  }

  async function expectToOpen() {
    const folder = await open();
    expect([(await folder.tokenizer()).encode("a"), (await folder.weights()).entries.length]).toEqual([[97], 1]);
  }

  test.each([
    ...[401, 404, 429, 503].map((status) => [status, refuse(status, { "retry-after": "100" })]),
    ["a login page", ({ response }) => response.end("<html>")],
    ["nothing", () => {}],
  ])("opens after one question, when the Hub answers %s", async (_, answer) => {
    const { hub } = await cached();
    vi.stubEnv("HF_HUB_ETAG_TIMEOUT", "0.5");
    Object.assign(hub, { always: answer, tokens: [] });
    warnings.mockClear();
    await expectToOpen();
    expect([hub.tokens.length, warnings.mock.calls.length]).toEqual([1, 1]);
  });

  test("opens where nothing can be written", async () => {
    const { hub } = await cached();
    // A file in the folder's place stops root too.
    writeFileSync(join(hub.root, ".no_exist"), "");
    await expectToOpen();
  });

  test("is not completed without a file that an outage hid", async () => {
    const { hub, path } = await cached({ ...MODEL, "generation_config.json": {} });
    for (const name of ["generation_config.json", NAME]) rmSync(join(path, name));
    hub.mishaps = [refuse(503)];
    await expectFailure((await open()).weights(), "ERR_FILE", "generation_config.json could not be fetched");
  });
});

describe("the token", () => {
  test.each([
    [{}, "Bearer hf_stored"],
    [{ HF_TOKEN: "" }, "Bearer hf_stored"],
    [{ HF_TOKEN: " of-a-mirror\n" }, "Bearer of-a-mirror"],
    [{ HUGGING_FACE_HUB_TOKEN: "hf_old" }, "Bearer hf_old"],
    [{ HF_TOKEN_PATH: "$HF_HOME/absent" }, undefined],
    [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: "1" }, undefined],
  ])("under %j is %s", async (variables, header) => {
    const hub = await mockHub(MODEL);
    writeFileSync(join(hub.home, "token"), "hf_stored\r\n");
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    await open();
    expect(new Set(hub.tokens)).toEqual(new Set([header]));
  });

  test("is never printed", async () => {
    await mockHub(MODEL);
    vi.stubEnv("HF_TOKEN", "hf_a\nb");
    await expectFailure(open(), "ERR_ARGUMENT", /^org\/model: HF_TOKEN holds characters that no token has$/);
  });

  test("follows a redirect within the Hub, and not to another host, which gets the range", async () => {
    const { hub, expectWhole } = await opened();
    const storage = await listen(hub.handler);
    vi.stubEnv("HF_TOKEN", "hf_secret");
    const redirect = (origin) => (it) => refuse(302, { location: origin + it.request.url })(it);
    Object.assign(hub, { tokens: [], mishaps: [cutShort, redirect(""), redirect(storage.url)] });
    await expectWhole();
    expect(hub.tokens).toEqual([...Array(3).fill("Bearer hf_secret"), undefined]);
    expect(hub.downloads.at(-1)).toBe(`${NAME} bytes=20-`);
  });

  test("does not go to another host that has a listing's next page", async () => {
    const hub = await mockHub(MODEL);
    const link = `<${(await listen(hub.handler)).url}/tree/?recursive=true>; rel="next"`;
    vi.stubEnv("HF_TOKEN", "hf_secret");
    hub.mishaps = [hub.answer, ({ response }) => response.writeHead(200, { link }).end("[]")];
    expect([(await open()).config, hub.tokens[2]]).toEqual([{ a: 1 }, undefined]);
  });
});

test.each([
  [{ HF_HOME: "~/hf" }, "hf/hub"],
  [{ HF_HUB_CACHE: "$HOME/models" }, "models"],
  [{ HUGGINGFACE_HUB_CACHE: "~" }, ""],
  [{ HF_HOME: "", XDG_CACHE_HOME: "~/xdg" }, "xdg/huggingface/hub"],
])("under %j the cache is ~/%s", async (variables, cache) => {
  const { home } = await mockHub(MODEL);
  for (const [name, value] of Object.entries({ HOME: home, ...variables })) vi.stubEnv(name, value);
  await open();
  expect(existsSync(join(home, cache, "models--org--model"))).toBe(true);
});

describe("a proxy", () => {
  test.each(["HTTP_PROXY", "http_proxy", "ALL_PROXY"])("in %s carries every request", async (name) => {
    const hub = await mockHub(MODEL);
    const proxy = await listen(hub.handler);
    hub.close();
    vi.stubEnv(name, proxy.url.replace("http://", ""));
    expect((await (await open()).weights()).entries).toHaveLength(1);
  });

  test("is passed by for the hosts of NO_PROXY", async () => {
    await mockHub(MODEL);
    vi.stubEnv("HTTP_PROXY", (await listen((_, response) => response.writeHead(403).end())).url);
    vi.stubEnv("NO_PROXY", "localhost,127.0.0.1");
    expect((await open()).config).toEqual({ a: 1 });
  });

  test("is asked for a tunnel to an HTTPS Hub, with its password and without the token", async () => {
    const hub = await mockHub(MODEL);
    const proxy = await listen(hub.handler);
    const asked = vi.fn((_, socket) => socket.end("HTTP/1.1 407 No\r\n\r\n"));
    proxy.server.on("connect", asked);
    vi.stubEnv("HF_TOKEN", "hf_secret");
    vi.stubEnv("HF_ENDPOINT", hub.url.replace("http", "https"));
    vi.stubEnv("HTTPS_PROXY", proxy.url.replace("//", "//me:word@"));
    await expectFailure(open(), "ERR_FILE", /cannot be reached \(Proxy response \(407\)/);
    const { headers } = asked.mock.calls[0][0];
    expect([headers["proxy-authorization"], headers.authorization]).toEqual([`Basic ${btoa("me:word")}`, undefined]);
  });
});
