// Four real NCCL ranks on one GPU, over loopback. That shows correctness, and nothing about speed.
// Usage: checkRanks.ts [WORD], which picks the checks whose names have it.
import assert from "node:assert/strict";
import { execFile, type PromiseWithChild } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const RANKS = 4;
const HUNG_SECONDS = 80;
const [PROGRAM, folder] = ["tools/gpu/oneRank.ts", mkdtempSync(join(tmpdir(), "warpfuse-"))];
const env = {
  ...process.env,
  NCCL_SOCKET_IFNAME: "lo",
  NCCL_NET: "Socket",
  NCCL_IB_DISABLE: "1",
  NCCL_RAS_ENABLE: "0",
};

/** NCCL lets ranks share a GPU only if it takes them for different hosts. */
const AS_OWN_HOST = ["bash", "-c", 'NCCL_HOSTID="host$RANK" exec node "$@"', "node"];

function torchrun(
  port: number,
  ranks: number,
  ...args: string[]
): PromiseWithChild<{ stdout: string; stderr: string }> {
  const flags = [`--nproc-per-node=${ranks}`, "--master-addr=127.0.0.1", `--master-port=${port}`, "--no-python"];
  return promisify(execFile)("python3", ["-m", "torch.distributed.run", ...flags, ...AS_OWN_HOST, ...args], { env });
}

async function underTorchrun(port: number, ranks: number, ...args: string[]): Promise<string[]> {
  const { stdout } = await torchrun(port, ranks, ...args);
  return stdout
    .split("\n")
    .filter((line) => line.startsWith("rank"))
    .sort();
}

/** torchrun would end the others itself, so these are started one by one. */
function separately(scenario: string, ranks: number[]): Promise<string[]> {
  const outputs = ranks.map(async (rank) => {
    const options = { env: { ...env, RANK: `${rank}`, WORLD_SIZE: `${RANKS}` }, timeout: 1000 * HUNG_SECONDS };
    const run = promisify(execFile)(
      AS_OWN_HOST[0],
      [...AS_OWN_HOST.slice(1), PROGRAM, scenario, join(folder, scenario)],
      options,
    );
    const { stdout, stderr, killed } = await run.catch((error) => error);
    return killed ? `rank ${rank} hung` : stdout.trim() || stderr;
  });
  return Promise.all(outputs);
}

/** For a scenario in which rank 3 is lost. */
async function expectOthersToFail(scenario: string): Promise<void> {
  for (const output of (await separately(scenario, [0, 1, 2, 3])).slice(0, 3))
    assert.match(output, /ERR_COMMUNICATION after joining/);
}

const checks: Record<string, () => Promise<void>> = {
  async "every collective and both sharded layers, eagerly and replayed, past a stale id file"() {
    writeFileSync(join(folder, "all"), JSON.stringify({ id: "00".repeat(128), tokens: ["a", "b", "c"] }));
    assert.deepEqual(
      await underTorchrun(29511, RANKS, PROGRAM, "all", join(folder, "all")),
      [0, 1, 2, 3].map((rank) => `rank ${rank} passed`),
    );
  },
  async "the example gives every rank the same values, close to those of one rank alone"() {
    const lines = await underTorchrun(29512, RANKS, "examples/fourRanks.js", join(folder, "example"));
    assert.deepEqual([lines.length, new Set(lines.map((line) => line.split(":")[1])).size], [RANKS, 1]);
    const [alone] = await underTorchrun(29513, 1, "examples/fourRanks.js", join(folder, "alone"));
    const [got, want] = [lines[0], alone].map((line) => line.split(": ")[1].split(" ").map(Number));
    // The values are of the order of 1. Each rank quantises its own heads, which moves them by a few hundredths.
    const error = Math.hypot(...want.map((it, i) => got[i] - it));
    assert.ok(Math.hypot(...want) > 0.3 && error < 0.25, `${lines[0]}, but ${alone}`);
  },
  async "a model on two ranks, and on four, gives the replies of one"() {
    const runs = [2, RANKS].map(async (ranks) => {
      const lines = await underTorchrun(29520 + ranks, ranks, PROGRAM, "model", join(folder, `model${ranks}`));
      assert.deepEqual(
        lines,
        Array.from({ length: ranks }, (_, rank) => `rank ${rank} passed`),
      );
    });
    await Promise.all(runs);
  },
  async "serve answers from rank 0 of two, and drains when torchrun is stopped"() {
    const flags = ["packages/llm/test/fixtures/qwen-chat", "--port=0", "--max-context=256", "--max-requests=1"];
    const running = torchrun(29530, 2, "packages/cli/bin/warpfuse.js", "serve", ...flags);
    const ended = running.catch((error) => error);
    let url: string | undefined;
    for await (url of createInterface(running.child.stdout as NodeJS.ReadableStream)) if (url.startsWith("http")) break;
    if (!url?.startsWith("http")) assert.fail((await ended).stderr);
    const messages = [{ role: "user", content: "Count from 3 to 17." }];
    const body = JSON.stringify({ messages, temperature: 0, stream: true });
    const response = await fetch(`${url}/v1/chat/completions`, { method: "POST", body }).finally(() =>
      running.child.kill(),
    );
    const texts = [...(await response.text()).matchAll(/"content":"(.*?)"/g)].map(([, text]) => text);
    assert.equal(texts.join(""), `${Array.from({ length: 15 }, (_, i) => 3 + i).join(", ")}.`);
    running.child.stdout?.resume();
    const { stderr } = await ended;
    assert.match(stderr, /Finishing the replies/);
    assert.doesNotMatch(stderr, /warpfuse:|SIGKILL|WarpfuseWarning/);
  },
  "a model's killed rank fails the requests, and ends the other ranks": () => expectOthersToFail("killed-model"),
  "a killed rank gives the others an error": () => expectOthersToFail("killed"),
  "a killed rank gives an error to ranks that are blocked in the driver": () => expectOthersToFail("blocked"),
  async "ranks that are busy for longer than the timeout go on"() {
    for (const output of await separately("slow", [0, 1, 2, 3])) assert.match(output, /^rank \d passed$/);
  },
  "a rank that is gone during a capture gives the others an error": () => expectOthersToFail("captured"),
  async "a rank that never comes gives the others an error"() {
    for (const output of await separately("absent", [0, 1, 2]))
      assert.match(output, /ERR_COMMUNICATION before joining/);
  },
};

const [only = ""] = process.argv.slice(2);
await Promise.all(
  Object.entries(checks)
    .filter(([name]) => name.includes(only))
    .map(([name, check]) =>
      check().then(
        () => console.log(`oracle: ${name}`),
        (error) => {
          console.log(`FAILED: ${name}: ${String(error.message).slice(0, 1500)}`);
          process.exitCode = 1;
        },
      ),
    ),
);
