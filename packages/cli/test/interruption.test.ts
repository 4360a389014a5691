import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { saveTensors } from "@warpfuse/core";
import { cpu, describeGpu, temporaryFolder } from "@warpfuse/testing";
import { expect, onTestFinished, test } from "vitest";
import { COMMAND } from "./warpfuse.ts";

const WRITERS = [
  ["run", "geluCat", "attention=in:a.weight", "mlp=in:b.weight", "-o", "out", "--device", "cpu"],
  ["quantize", "in", "-o", "out", "--device", "cpu"],
];

async function folderWithOldOutput() {
  const cwd = temporaryFolder();
  const weight = cpu.zeros([2048, 2048], "bfloat16");
  await saveTensors(join(cwd, "in"), { "a.weight": weight, "b.weight": weight });
  writeFileSync(join(cwd, "out"), "old");
  return cwd;
}

function expectUntouched(cwd) {
  expect([readdirSync(cwd), readFileSync(join(cwd, "out"), "utf8")]).toEqual([["in", "out"], "old"]);
}

/** The command's exit status. */
async function interruptedAtFirstWrite(folder, args, options) {
  const child = spawn(process.execPath, [COMMAND, ...args], options);
  const watcher = watch(folder, () => child.kill("SIGINT"));
  const [status] = await once(child, "exit");
  watcher.close();
  return status;
}

/** A limit on the size of files makes writes fail as they do on a full disk. */
function onFullDisk(kibibytes, args, options) {
  return spawnSync("bash", ["-c", `ulimit -f ${kibibytes}; exec "$@"`, "bash", process.execPath, COMMAND, ...args], {
    ...options,
    encoding: "utf8",
  });
}

test.each(WRITERS.map((args) => [args[0], args]))("a full disk during %s leaves the old file", async (_, args) => {
  const cwd = await folderWithOldOutput();
  expect(onFullDisk(64, args, { cwd })).toMatchObject({ status: 1, stderr: "warpfuse: out: file too large\n" });
  expectUntouched(cwd);
});

test.each(WRITERS.map((args) => [args[0], args]))("Ctrl-C during %s leaves the old file", async (_, args) => {
  const cwd = await folderWithOldOutput();
  expect(await interruptedAtFirstWrite(cwd, args, { cwd })).toBe(130);
  expectUntouched(cwd);
});

test("Ctrl-C or a full disk leaves nothing of a folder that was being written", async () => {
  const [source, cwd] = [temporaryFolder(), temporaryFolder()];
  const weights = { "layers.0.mlp.up_proj.weight": cpu.zeros([2048, 2048], "bfloat16") };
  await saveTensors(join(source, "model.safetensors"), weights);
  writeFileSync(join(source, "config.json"), '{"model_type": "llama"}');
  const args = ["quantize", source, "-o", "out", "--format", "fp8", "--device", "cpu"];
  expect(await interruptedAtFirstWrite(cwd, args, { cwd })).toBe(130);
  expect(readdirSync(cwd)).toEqual([]);
  expect(onFullDisk(64, args, { cwd }).stderr).toBe("warpfuse: out: model.safetensors: file too large\n");
  expect(readdirSync(cwd)).toEqual([]);
});

/** The signal that ended the command. WARPFUSE_LOG prints a call just before it is computed. */
async function signalledAt(call, signal, args, { cwd, input } = {}) {
  const env = { ...process.env, WARPFUSE_DEVICE: "cpu", WARPFUSE_LOG: "1" };
  const child = spawn(process.execPath, [COMMAND, ...args], { cwd, env });
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin.end(input);
  child.stderr.on("data", (text) => !child.killed && call.test(text) && child.kill(signal));
  await once(child, "exit");
  return child.signalCode;
}

test.each(["SIGINT", "SIGTERM"])("%s ends a computation that would take minutes", async (signal) => {
  const cwd = temporaryFolder();
  const q = cpu.zeros([1, 16384, 2, 128], "bfloat16");
  await saveTensors(join(cwd, "in"), { q, k: q, v: q });
  writeFileSync(join(cwd, "out"), "old");
  expect(await signalledAt(/sdpa\(/, signal, ["run", "sdpa", "in", "-o", "out"], { cwd })).toBe(signal);
  expectUntouched(cwd);
});

test.each(["SIGINT", "SIGTERM"])("%s ends a chat while the CPU reads a long prompt", async (signal) => {
  const model = fileURLToPath(new URL("../../llm/test/fixtures/qwen-chat", import.meta.url));
  const input = `${"star bee ".repeat(2000)}\n`;
  const args = ["chat", model, "--max-context", "16384"];
  expect(await signalledAt(/Reading \d{4} prompt tokens/, signal, args, { input })).toBe(signal);
});

describeGpu("tune [process]", () => {
  test("a full disk leaves nothing in the cache", () => {
    const folder = temporaryFolder();
    const env = { ...process.env, WARPFUSE_CACHE_DIR: folder, CUDA_CACHE_DISABLE: "1" };
    expect(onFullDisk(0, ["tune", "geluCat"], { env })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("file too large"),
    });
    expect(readdirSync(folder)).toEqual([]);
  });

  test("Ctrl-C leaves only whole results in the cache", async () => {
    const folder = temporaryFolder();
    const env = { ...process.env, WARPFUSE_CACHE_DIR: folder };
    expect(await interruptedAtFirstWrite(folder, ["tune", "geluCat"], { env })).toBe(130);
    for (const name of readdirSync(folder)) {
      expect(name).toMatch(/^geluCat-\w+\.json$/);
      expect(JSON.parse(readFileSync(join(folder, name), "utf8"))).toHaveProperty("config.waves");
    }
  });
});
