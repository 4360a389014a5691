import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { inProcess } from "./inProcess.ts";
import { warpfuse } from "./warpfuse.ts";

const MODEL = fileURLToPath(new URL("../../llm/test/fixtures/qwen-chat", import.meta.url));
const CHAT = ["chat", MODEL, "--no-thinking", "--max-tokens", "1", "--max-context", "256"];

/** Prints each turn, from streams that pass for a terminal. */
const ECHO = `
  import { Turns } from "${new URL("../dist/Turns.js", import.meta.url)}";
  process.stdin.isTTY = process.stderr.isTTY = true;
  for await (const turn of new Turns()) console.log(JSON.stringify(turn));`;

/** The turns that come of these bursts of keys. */
async function turnsOf(bursts) {
  const child = spawn(process.execPath, ["--input-type=module", "-e", ECHO]);
  onTestFinished(() => void child.kill());
  const printed = child.stdout.toArray();
  await once(child.stderr, "data");
  for (const burst of bursts) {
    child.stdin.write(burst);
    await once(child.stderr, "data");
    await setTimeout(300);
  }
  child.stdin.end();
  return (await printed)
    .join("")
    .trim()
    .split("\n")
    .map((it) => JSON.parse(it));
}

test.each([
  ["typed lines", ["a\r", "b\r"], ["a", "b"]],
  ["a marked paste that comes in pieces", ["see: \x1b[200~a\r", "\rb\r\x1b[201~", "ok?\r"], ["see: a\n\nb\nok?"]],
  ["a paste without marks", ["a\r\tb\r", "c\r"], ["a\n\tb", "c"]],
  ["one that ends in mid-line", ["a\rb", "c\r", "d\r"], ["a\nbc", "d"]],
])("a terminal's turns from %s", async (_, bursts, turns) => {
  expect(await turnsOf(bursts)).toEqual(turns);
});

const promptSizes = (stderr) => [...stderr.matchAll(/^(\d+) prompt tokens/gm)].map(([, it]) => Number(it));

test("commands never reach the model, and a path or an indented line does", async () => {
  const { status, stderr } = await inProcess(CHAT, {
    input: "/help\n/etc/hosts\n/clear\n/etc/hosts\n /help\n/exit\nHi\n",
  });
  const [first, cleared, ...rest] = promptSizes(stderr);
  expect([status, cleared, rest.length]).toEqual([0, first, 1]);
  expect(stderr.match(/forget the conversation/g)).toHaveLength(1);
});

test("an unknown command is named, and the known ones listed", () => {
  const { status, stdout, stderr } = warpfuse(CHAT, { input: "/set temperature 0\n" });
  expect([status, stdout, stderr]).toEqual([
    1,
    "",
    expect.stringMatching(/\/set temperature 0 is not a command.*\/help/s),
  ]);
});
