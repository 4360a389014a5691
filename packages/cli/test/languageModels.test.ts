import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { ReplyPrinter } from "../dist/ReplyPrinter.js";
import { inProcess } from "./inProcess.ts";
import { COMMAND, warpfuse } from "./warpfuse.ts";

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const MODEL = pathOf("../../llm/test/fixtures/qwen-chat");
const GREEDY = ["--temperature", "0", "--max-context", "256"];

test("generate prints the answer on stdout, and the rest on stderr", () => {
  const { status, stdout, stderr } = warpfuse(["generate", MODEL, "Repeat: star bee café white", ...GREEDY]);
  expect([status, stdout]).toEqual([0, "star bee café white\n"]);
  expect(stderr).toMatch(/^Loading .*\nCopy it\.\n\d+ prompt tokens in .* tokens\/s\n$/);
});

test("generate takes the smaller caches", async () => {
  const args = ["generate", MODEL, "Repeat: star bee", "--kv-cache", "fp8", "--state", "bfloat16", ...GREEDY];
  expect(await inProcess(args)).toMatchObject({ status: 0, stdout: "star bee\n" });
});

test("generate says that it is reading a long prompt", async () => {
  const { status, stderr } = await inProcess(["generate", MODEL, "star bee ".repeat(150), "--max-tokens", "1"]);
  expect([status, stderr]).toEqual([
    0,
    expect.stringMatching(/\nReading (\d+) prompt tokens\n(.*\n)?\1 prompt tokens in/),
  ]);
});

test("generate --raw --json prints the reply", async () => {
  const prompt = "<|im_start|>user\nRemember milk.<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
  const { stdout } = await inProcess(["generate", MODEL, prompt, "--raw", "--json", "--max-tokens", "2", ...GREEDY]);
  expect(JSON.parse(stdout)).toMatchObject({ text: "Noted.", ids: [337, 16], finishReason: "length" });
});

test("a chat template and its switches come from flags", async () => {
  const file = join(temporaryFolder(), "template.jinja");
  writeFileSync(
    file,
    `\uFEFF${readFileSync(join(MODEL, "chat_template.jinja"), "utf8").replaceAll("enable_thinking", "slow")}`,
  );
  const flags = ["--chat-template", file, "--chat-template-kwargs", '{"slow": false}', "--json", ...GREEDY];
  expect(JSON.parse((await inProcess(["generate", MODEL, "Remember milk.", ...flags])).stdout)).toMatchObject({
    text: "Noted.",
    reasoning: "",
  });
});

test("chat keeps the history of piped lines", () => {
  const cases = JSON.parse(readFileSync(join(MODEL, "expected.json"), "utf8"));
  const { messages } = cases.find(({ text }) => text.startsWith("It was white."));
  const input = messages.flatMap(({ role, content }) => (role === "user" ? [`${content}\r\n\r\n`] : [])).join("");
  const { status, stdout } = warpfuse(["chat", MODEL, "--no-thinking", ...GREEDY], { input: `\uFEFF${input}` });
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^Noted\.\n.*It was white\.\n$/s)]);
});

test("Ctrl-C stops a reply, and the chat goes on", async () => {
  const flags = ["--device", "cpu", "--no-thinking", "--max-tokens", "40", ...GREEDY];
  const child = spawn(process.execPath, [COMMAND, "chat", MODEL, ...flags]);
  let stderr = "";
  child.stderr.on("data", (data) => (stderr += data));
  child.stdout.once("data", () => child.kill("SIGINT"));
  child.stdin.end("Count from 3 to 17.\nRemember milk.\n");
  const [status] = await once(child, "close");
  expect([status, stderr]).toEqual([0, expect.stringMatching(/Stopped\.\n.*prompt tokens/s)]);
  expect(stderr.match(/prompt tokens/g)).toHaveLength(1);
});

test.each([
  [["./absent", "Hi"], 1, "no such folder"],
  [[MODEL, "Hi", "--top-p", "2"], 2, "at most 1"],
  [[MODEL, "Hi", "--max-tokens", "many"], 2, "an integer of at least 1"],
  [[MODEL, "Hi", "--raw", "--system", "Be brief"], 2, "--raw skips the chat template"],
  [[MODEL, "Hi", "--chat-template", "absent"], 2, "--chat-template cannot be read"],
  [[MODEL, "Hi", "--chat-template-kwargs", "{a: 1}"], 1, "--chat-template-kwargs is not valid JSON"],
  [[MODEL, "Hi", "--quantize", "int3"], 1, "int3"],
  [[MODEL, "Hi", "--max-context", "4"], 1, "context"],
])("generate fault %# ends with one line", async (args, status, message) => {
  const result = await inProcess(["generate", ...args]);
  expect(
    result.stderr
      .replace(/^Loading .*\n/, "")
      .trimEnd()
      .split("\n"),
  ).toEqual([expect.stringContaining(message)]);
  expect([result.status, result.stdout]).toEqual([status, ""]);
});

test("generate names the package that it needs", () => {
  const project = temporaryFolder();
  for (const it of ["package.json", "bin", "dist"]) cpSync(pathOf(`../${it}`), join(project, it), { recursive: true });
  mkdirSync(join(project, "node_modules/@warpfuse"), { recursive: true });
  for (const it of ["@warpfuse/core", "commander", "eventsource-parser", "table"]) {
    symlinkSync(pathOf(`../node_modules/${it}`), join(project, "node_modules", it));
  }
  const options = { env: { ...process.env, NODE_PATH: "" }, encoding: "utf8" } as const;
  const { status, stderr } = spawnSync(
    process.execPath,
    [join(project, "bin/warpfuse.js"), "generate", MODEL, "Hi"],
    options,
  );
  expect([status, stderr]).toEqual([1, "warpfuse: language models need @warpfuse/llm; install it\n"]);
});

test.each([
  [true, "a\uFFFD[2J\uFFFD\tb\n"],
  [false, "a\x1b[2J\x9b\tb\r\n"],
])("where isTTY is %s, a model's text is printed as %j", async (isTTY, printed) => {
  const text = "a\x1b[2J\x9b\tb\r\n";
  const output = () => ({ isTTY, write: vi.fn() });
  const [answers, notes] = [output(), output()];
  const reply = { toolCalls: [], usage: { promptTokens: 1, completionTokens: 1 } };
  await new ReplyPrinter(answers, notes).print(Object.assign([{ text, reasoning: text, ids: [1] }], { reply }));
  expect([answers.write.mock.calls, notes.write.mock.calls[0]]).toEqual([[[printed]], [printed]]);
});
