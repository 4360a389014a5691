import { spawnSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { visionFolder } from "../../llm/test/pictureFolders.ts";
import { inProcess } from "./inProcess.ts";

const picture = (name) => join(import.meta.dirname, `../../llm/test/fixtures/vision/${name}.png`);
const FLAGS = ["--temperature", "0", "--max-tokens", "5", "--max-context", "128", "--drafts", "0"];

test("generate and chat show the model their pictures, in order", async () => {
  const { folder, chats } = await visionFolder("dense");
  const { question, reply } = chats.two;
  const images = ["tall", "wide"].flatMap((it) => ["--image", picture(it)]);
  const { ids, text } = JSON.parse(
    (await inProcess(["generate", folder, question, ...images, ...FLAGS, "--json"])).stdout,
  );
  expect(ids).toEqual(reply);

  copyFileSync(picture("tall"), join(folder, "a b.png"));
  const lines = [
    `/image ${picture("large")}`,
    "/clear",
    `/image ${folder}/a\\ b.png`,
    `/image '${picture("wide")}'`,
    question,
  ];
  const input = [...lines, `/image ${folder}/config.json`, ""].join("\n");
  const { stdout, stderr, status } = await inProcess(["chat", folder, ...FLAGS], { input });
  expect(stdout.trim()).toBe(text.trim());
  expect([status, stderr]).toEqual([1, expect.stringContaining("in no known format")]);
});

test("a terminal is told that a refused message took its pictures with it", async () => {
  const { folder } = await visionFolder("dense");
  const program = `
    import { chat } from "${new URL("../dist/commands/chat.js", import.meta.url)}";
    import { Turns } from "${new URL("../dist/Turns.js", import.meta.url)}";
    process.stdin.isTTY = true;
    Turns.prototype[Symbol.asyncIterator] = async function* () { yield* process.argv.slice(2); };
    await chat(process.argv[1], { device: "cpu", maxContext: 128 });`;
  const turns = [`/image ${picture("tall")}`, "long ".repeat(200)];
  const { stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", program, folder, ...turns]);
  expect(`${stderr}`).toMatch(/context.*\n.*pictures were dropped/);
});

test("the flags for pictures have no default, which bench would take for a model's", async () => {
  expect((await inProcess(["bench", "geluCat"])).stderr).toContain("GPU");
});

test("a picture that is not there is named before the model is opened", async () => {
  expect((await inProcess(["generate", "no-model", "?", "--image", "none.png"])).stderr).toContain("none.png");
});
