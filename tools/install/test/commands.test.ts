// The models' commands in a project that installed Warpfuse. checkInstalls.ts makes one, and names it in INSTALLED_IN.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { openCase } from "../../../packages/diffusion/test/folders.ts";
import { userEnvironment } from "../userEnvironment.ts";

const cwd = process.env.INSTALLED_IN;
const [command, options] = [join(cwd, "node_modules/.bin/warpfuse"), { cwd, env: userEnvironment() }];
const warpfuse = (...args) => execFileSync(command, args, { ...options, encoding: "utf8", stdio: "pipe" });
const [QUESTION, ANSWER] = ["Count from 2 to 5.", "2, 3, 4, 5."];

beforeAll(() => cpSync("packages/llm/test/fixtures/qwen-chat", join(cwd, "toy"), { recursive: true }));

test("demo finds the kernels", () => {
  expect(warpfuse("demo")).toMatch(/floatGemm.*geluCat.*swigluMxfp8/s);
});

test("generate answers", () => {
  expect(warpfuse("generate", "toy", QUESTION, "--temperature=0", "--no-thinking")).toBe(`${ANSWER}\n`);
});

test("serve answers", async () => {
  const server = spawn(command, ["serve", "toy", "--port=0", "--max-context=256", "--max-requests=1"], options);
  onTestFinished(() => void server.kill("SIGKILL"));
  const [line] = await once(createInterface({ input: server.stdout }), "line");
  const response = await fetch(new URL("/v1/chat/completions", line.match(/http:\S+/)[0]), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "toy", messages: [{ role: "user", content: QUESTION }], temperature: 0 }),
  });
  expect(await response.json()).toMatchObject({ choices: [{ message: { content: ANSWER } }] });
});

test("image writes a picture of the size asked for", async () => {
  const { folder } = await openCase("flux-prompt");
  warpfuse("image", folder, "A red cat", "-o", "cat.png", "--width=32", "--height=16", "--steps=2");
  const png = readFileSync(join(cwd, "cat.png"));
  expect([png.toString("latin1", 1, 4), png.readUInt32BE(16), png.readUInt32BE(20)]).toEqual(["PNG", 32, 16]);
});
