import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTensors, saveTensors } from "@warpfuse/core";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { warpfuse } from "./warpfuse.ts";

const x = cpu.randn([3, 8], "bfloat16", { seed: 1 });

async function folderWith(tensors) {
  const cwd = temporaryFolder();
  await saveTensors(join(cwd, "in.safetensors"), tensors, { metadata: { by: "test" } });
  return [cwd, join(cwd, "in.safetensors")];
}

test.each([
  [["in.safetensors", "-o", "./in.safetensors"], 'would lose "attention" and 2 more'],
  [["attention=.", "mlp=.", "-o", "in.safetensors"], "would lose"],
  [["in.safetensors", "-o", "out.npy"], "names another format"],
  [["in.safetensors", "-o", "out", "--options", '{"a":1,}'], "a trailing comma"],
])("run geluCat %j is refused, and the input stays", async (args, message) => {
  const [cwd, path] = await folderWith({ attention: x, mlp: x, other: x });
  const before = readFileSync(path);
  expect(warpfuse(["run", "geluCat", ...args], { cwd }).stderr).toContain(message);
  expect(readFileSync(path)).toEqual(before);
});

test("run replaces an input that holds nothing but what it writes", async () => {
  const [cwd, path] = await folderWith({ out: x });
  warpfuse(["run", "geluCat", `attention=${path}`, `mlp=${path}`, "-o", path], { cwd });
  expect(await listTensors(path)).toMatchObject({ entries: [{ shape: [3, 16] }], metadata: { by: "test" } });
});

test("inspect takes a folder, cuts a long name, and lists a dtype that cannot be loaded", async () => {
  const [cwd, path] = await folderWith({ ["x".repeat(60_000)]: x, ids: x.cast("int32") });
  writeFileSync(path, readFileSync(path, "latin1").replace('"I32"', '"U32"'), "latin1");
  const { stdout } = warpfuse(["inspect", "."], { cwd });
  expect(stdout).toMatch(/\nx{200}\.\.\. +bfloat16.*\nids +U32/);
});
