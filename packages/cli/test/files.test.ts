import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTensors, saveTensors } from "@warpfuse/core";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { inProcess } from "./inProcess.ts";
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
  expect((await inProcess(["run", "geluCat", ...args], { cwd })).stderr).toContain(message);
  expect(readFileSync(path)).toEqual(before);
});

const RUN = ["run", "geluCat", "attention=in.safetensors", "mlp=in.safetensors", "-o", "old"];
const QUANTIZE = ["quantize", "in.safetensors", "-o", "old"];
const OLD_OUTPUTS = {
  "another checkpoint": [(path) => saveTensors(path, { out: x, kept: x }), "would lose"],
  "a float copy": [(path) => saveTensors(path, { "a.weight": x }), 'would lose "a.weight"'],
  "a link to a checkpoint": [
    (path) => saveTensors(`${path}2`, { kept: x }).then(() => symlinkSync("old2", path)),
    'would lose "kept"',
  ],
  "a GGUF file": [(path) => writeFileSync(path, "GGUF\x03"), "may hold tensors that would be lost"],
  "a read-only file": [(path) => writeFileSync(path, "old", { mode: 0o444 }), "is read-only"],
};

test.each([RUN, QUANTIZE].flatMap((args) => Object.keys(OLD_OUTPUTS).map((kind) => [args[0], kind, args])))(
  "%s does not replace %s, and says so before it computes",
  async (_, kind, args) => {
    const [cwd] = await folderWith({ "a.weight": x });
    const [make, message] = OLD_OUTPUTS[kind];
    await make(join(cwd, "old"));
    const before = readFileSync(join(cwd, "old"));
    const { status, stderr } = warpfuse(args, { cwd, env: { WARPFUSE_LOG: "1" } });
    expect([status, stderr.trim().split("\n")]).toEqual([1, [expect.stringContaining(message)]]);
    expect(readFileSync(join(cwd, "old"))).toEqual(before);
  },
);

test.each([
  [RUN, []],
  [QUANTIZE, ["--format", "fp8"]],
])("%j replaces its own earlier output", async (args, more) => {
  const [cwd] = await folderWith({ "a.weight": x });
  expect([(await inProcess(args, { cwd })).status, (await inProcess([...args, ...more], { cwd })).status]).toEqual([
    0, 0,
  ]);
});

test("run replaces an input that holds nothing but what it writes", async () => {
  const [cwd, path] = await folderWith({ out: x });
  await inProcess(["run", "geluCat", `attention=${path}`, `mlp=${path}`, "-o", path], { cwd });
  expect(await listTensors(path)).toMatchObject({ entries: [{ shape: [3, 16] }], metadata: { by: "test" } });
});

test("inspect takes a folder, cuts a long name, and lists a dtype that cannot be loaded", async () => {
  const [cwd, path] = await folderWith({ ["x".repeat(60_000)]: x, ids: x.cast("int32") });
  writeFileSync(path, readFileSync(path, "latin1").replace('"I32"', '"U32"'), "latin1");
  const { stdout } = warpfuse(["inspect", "."], { cwd });
  expect(stdout).toMatch(/\nx{200}\.\.\. +bfloat16.*\nids +U32/);
});
