import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { openCase } from "../../diffusion/test/folders.ts";
import { writeLora } from "../../server/test/seededLora.ts";
import { inProcess } from "./inProcess.ts";
import { COMMAND, warpfuse } from "./warpfuse.ts";

const MODEL = fileURLToPath(new URL("../../llm/test/fixtures/qwen-chat", import.meta.url));
vi.setConfig({ testTimeout: 90_000 });

async function launch(flags, env = {}, nodeFlags = []) {
  const args = [...nodeFlags, COMMAND, "serve", "--port", "0", ...flags];
  const child = spawn(process.execPath, args, { env: { ...process.env, WARPFUSE_DEVICE: "cpu", ...env } });
  onTestFinished(() => child.kill("SIGKILL"));
  const ended = Promise.all([once(child, "exit"), child.stderr.toArray()]).then(([[status], log]) => ({
    status,
    log: log.join(""),
  }));
  ended.catch(() => {});
  const [url] = await once(createInterface(child.stdout), "line");
  return { child, ended, url };
}

async function start(flags = [], env = {}, nodeFlags = []) {
  const { child, ended, url } = await launch([MODEL, "--max-context", "256", ...flags], env, nodeFlags);
  function ask(more = {}, headers = {}) {
    const body = JSON.stringify({
      messages: [{ role: "user", content: "Count from 3 to 17." }],
      temperature: 0,
      ...more,
    });
    return fetch(`${url}/v1/chat/completions`, { method: "POST", body, headers });
  }
  return { child, ended, url, ask };
}

test("serve prints its URL, takes its key from the environment, and drains on SIGTERM", async () => {
  const { child, ended, ask } = await start(["--name", "toy"], { WARPFUSE_API_KEY: "sesame" });
  expect((await ask()).status).toBe(401);
  const response = await ask({ model: "toy", stream: true }, { authorization: "Bearer sesame" });
  child.kill("SIGTERM");
  expect(await response.text()).toMatch(/"finish_reason":"stop".*\n\ndata: \[DONE\]\n\n$/);
  const { status, log } = await ended;
  expect(status).toBe(0);
  expect(log).toMatch(/Finishing the replies.*\n.* 200 prompt=19 cached=0 generated=63 /);
});

test("serve takes several keys, and goes on when nobody reads its log", async () => {
  const { child, url } = await start(["--api-key", "one two", "--api-key", "three"]);
  child.stderr.destroy();
  const statuses = [];
  for (const key of ["one", "two", "three", "one two", "one"]) {
    statuses.push((await fetch(`${url}/v1/models`, { headers: { authorization: `Bearer ${key}` } })).status);
  }
  expect(statuses).toEqual([200, 200, 200, 401, 200]);
});

test("a server of text loads neither diffusion nor sharp", async () => {
  const hook = `import { registerHooks } from "node:module";
    registerHooks({ resolve: (name, context, next) => (console.error("imports", name), next(name, context)) });`;
  const { child, ended, ask } = await start([], {}, ["--import", `data:text/javascript,${encodeURIComponent(hook)}`]);
  expect((await ask({ max_tokens: 1 })).status).toBe(200);
  child.kill("SIGTERM");
  const imported = (await ended).log.match(/(?<=^imports )(@warpfuse\/(llm|diffusion)|sharp)$/gm);
  expect(new Set(imported)).toEqual(new Set(["@warpfuse/llm"]));
});

test("after a GPU's fault, the request gets a 500 and serve exits with 1", async () => {
  const [runner, core] = ["../../llm/dist/engine/Runner.js", "../../core/dist/index.js"].map(
    (it) => new URL(it, import.meta.url),
  );
  const fault = `import { Runner } from "${runner}"; import { WarpfuseError } from "${core}";
    Runner.prototype.run = () => { throw new WarpfuseError("ERR_CUDA", "an illegal address"); };`;
  const { ended, ask } = await start([], {}, ["--import", `data:text/javascript,${encodeURIComponent(fault)}`]);
  expect((await ask()).status).toBe(500);
  expect(await ended).toEqual({ status: 1, log: expect.stringMatching(/\nwarpfuse: an illegal address\n$/) });
});

test("bench puts load on a server, or on a model that it serves itself", async () => {
  const { url } = await start();
  for (const what of [`${url}/v1`, MODEL]) {
    const { status, stdout } = warpfuse([
      "bench",
      what,
      "--requests",
      "1,2",
      "--input",
      "9",
      "--output",
      "6",
      "--json",
    ]);
    const { rows, ...shape } = JSON.parse(stdout);
    expect([status, shape]).toEqual([0, { model: MODEL, input: 9, output: 6, rounds: 1, schema: false }]);
    for (const [
      i,
      { requests, failures, seconds, tokensPerSecond, tokensPerStep, firstToken, betweenTokens },
    ] of rows.entries()) {
      expect([requests, failures, Math.round(seconds * tokensPerSecond)]).toEqual([i + 1, [], 6 * (i + 1)]);
      expect(tokensPerStep >= 1 && tokensPerStep <= 4).toBe(true);
      for (const { median, p99 } of [firstToken, betweenTokens])
        expect(median > 0 && median <= p99 && p99 < 1000 * seconds).toBe(true);
    }
  }
  expect(await inProcess(["bench", url, "--input", "300"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("context_length_exceeded"),
  });
});

test("bench gives its clients schemas, under which replies are as long", async () => {
  const { url } = await start();
  const { status, stdout } = await inProcess([
    "bench",
    url,
    "--requests=2",
    "--input=9",
    "--output=40",
    "--schema",
    "--json",
  ]);
  const [{ failures, seconds, tokensPerSecond, stepsPerSecond, tokensPerStep }] = JSON.parse(stdout).rows;
  expect([status, failures, Math.round(seconds * tokensPerSecond)]).toEqual([0, [], 80]);
  // A reply's steps follow its first token, and take less than the whole run.
  expect(39 / tokensPerStep / stepsPerSecond).toBeLessThan(seconds);
});

test.each([
  [["serve", MODEL, "--port", "70000"], 1, "port must be"],
  [["serve", MODEL, "--id-file", "id"], 2, "is for several ranks"],
  [["serve", MODEL, "--port", "0", "--lora", "a=b"], 2, "--lora is for image models"],
  [["bench", "URL", "--drafts", "1"], 2, "--drafts is for a model that bench loads itself"],
  [["bench", "geluCat", "--requests", "1"], 2, "need a model"],
  [["bench", MODEL, "--against", "a.json"], 2, "--against is for kernels"],
])("%j is refused before any load", async (given, status, words) => {
  await using server = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const args = given.map((it) => (it === "URL" ? `http://127.0.0.1:${server.address().port}` : it));
  expect(await inProcess(args)).toMatchObject({
    status,
    stdout: "",
    stderr: expect.stringMatching(`^warpfuse: .*${words}`),
  });
});

test("serve makes pictures with an image model, and offers its LoRAs by name", async () => {
  const { folder, weights } = await openCase("flux-prompt");
  const lora = await writeLora(folder, weights);
  const { child, ended, url } = await launch([folder, "--lora", `sketch=${lora}`, "--max-steps", "2", "--no-metadata"]);
  const body = {
    prompt: "A red cat",
    size: "32x16",
    num_inference_steps: 1,
    max_sequence_length: 8,
    loras: { sketch: 1 },
  };
  const response = await fetch(`${url}/v1/images/generations`, { method: "POST", body: JSON.stringify(body) });
  const png = Buffer.from((await response.json()).data[0].b64_json, "base64");
  expect([png.readUInt32BE(16), png.readUInt32BE(20), png.includes("red cat")]).toEqual([32, 16, false]);
  child.kill("SIGTERM");
  expect(await ended).toEqual({ status: 0, log: expect.stringContaining("generations 200 pictures=1 steps=1 ") });
  for (const [flags, words] of [
    [["--drafts", "1"], "--drafts is for language models"],
    [["--lora", "sketch=absent.safetensors"], "absent.safetensors"],
  ]) {
    const { stdout, stderr } = await inProcess(["serve", folder, "--port", "0", ...flags]);
    expect([stdout, stderr]).toEqual(["", expect.stringMatching(`^warpfuse: .*${words}`)]);
  }
});
