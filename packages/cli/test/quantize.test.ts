import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTensors, saveTensors } from "@warpfuse/core";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { inProcess } from "./inProcess.ts";
import { warpfuse } from "./warpfuse.ts";

async function folderWithModel() {
  const cwd = temporaryFolder();
  const weight = cpu.randn([8, 256], "float16", { seed: 1 });
  await saveTensors(join(cwd, "in"), { "mlp.weight": weight, "attn.weight": weight });
  return cwd;
}

test("quantize converts the layers that match, and reports their error", async () => {
  const cwd = await folderWithModel();
  const { status, stdout } = warpfuse(["quantize", "in", "-o", "out", "--rotate", "256", "--include", "^mlp"], { cwd });
  expect([status, stdout]).toEqual([0, expect.stringMatching(/mlp +\[8, 256\] +256 +0\.\d\d%/)]);
  const { entries } = await listTensors(join(cwd, "out"));
  expect(Object.fromEntries(entries.map(({ name, dtype }) => [name, dtype]))).toEqual({
    "mlp.weight": "int8",
    "mlp.weight_scale": "float32",
    "mlp.comfy_quant": "uint8",
    "attn.weight": "float16",
  });
});

test("quantize takes a folder and repeated patterns, and says what it skipped", async () => {
  const cwd = temporaryFolder();
  const weight = cpu.randn([2, 8], "float16", { seed: 1 });
  await saveTensors(join(cwd, "m.safetensors"), Object.fromEntries([..."abcde"].map((it) => [`${it}.weight`, weight])));
  const patterns = ["--include", "a|c", "--include", "b|d", "--exclude", "c", "--exclude", "d"];
  const { stdout } = await inProcess(["quantize", ".", "-o", "out", ...patterns], { cwd });
  expect(stdout).toMatch(/\na .*\nb .*\nSkipped \(excluded\): "c" and "d"\nSkipped \(not included\): "e"/);
});

test("quantize --format fp8 turns a model's folder into a folder", async () => {
  const cwd = temporaryFolder();
  const weight = cpu.randn([128, 128], "bfloat16", { seed: 1 });
  await saveTensors(join(cwd, "model.safetensors"), {
    "layers.0.mlp.up_proj.weight": weight,
    "lm_head.weight": weight,
  });
  writeFileSync(join(cwd, "config.json"), '{"model_type": "llama"}');
  const { stdout } = await inProcess(["quantize", ".", "-o", "fp8/", "--format", "fp8"], { cwd });
  expect(stdout).toMatch(/up_proj +\[128, 128\] +128 +2\.\d\d%\nSkipped \(float in .*\): "lm_head"/);
  expect(readdirSync(join(cwd, "fp8"))).toEqual(["config.json", "model.safetensors"]);
});

test("quantize --format int4 writes compressed-tensors' layout, in the group that is asked for", async () => {
  const cwd = temporaryFolder();
  const weight = cpu.randn([16, 128], "bfloat16", { seed: 1 });
  await saveTensors(join(cwd, "model.safetensors"), { "layers.0.mlp.up_proj.weight": weight });
  writeFileSync(join(cwd, "config.json"), '{"model_type": "llama"}');
  const { stdout } = await inProcess(["quantize", ".", "-o", "int4", "--format", "int4", "--group", "32"], { cwd });
  expect(stdout).toMatch(/up_proj +\[16, 128\] +32 +[78]\.\d\d%/);
  const { entries } = await listTensors(join(cwd, "int4"));
  expect(Object.fromEntries(entries.map(({ name, shape }) => [name.split(".").at(-1), shape]))).toEqual({
    weight_packed: [16, 16],
    weight_scale: [16, 4],
    weight_shape: [2],
  });
});

test.each([
  [["-o", "out", "--format", "int4"], 1, "from a model's folder"],
  [["-o", "out", "--group", "32"], 2, "--group is for"],
  [["-o", "./in"], 1, "is the input"],
  [["-o", "out", "--include", "nothing"], 1, "no float matrix"],
  [["-o", "out", "--include", "("], 2, "regular expression"],
  [["-o", "out", "--rotate", "100"], 1, "rotate must be"],
  [["-o", "./in", "--format", "fp8"], 1, "is the input"],
  [["-o", "out", "--format", "fp4"], 2, "int8, fp8"],
  [["-o", "out", "--format", "fp8", "--rotate", "256"], 2, "--rotate is for"],
])("quantize refuses %j", async (args, status, message) => {
  const cwd = await folderWithModel();
  const before = readFileSync(join(cwd, "in"));
  expect(await inProcess(["quantize", "in", ...args], { cwd })).toMatchObject({
    status,
    stderr: expect.stringContaining(message),
  });
  expect(readFileSync(join(cwd, "in"))).toEqual(before);
});
