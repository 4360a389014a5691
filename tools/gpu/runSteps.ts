// Runs the GPU checks of the packages named, each under a time limit. See docs/contributing.md.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

const { values: flags, positionals: packages } = parseArgs({
  allowPositionals: true,
  options: {
    steps: { type: "string", default: "test,portable,memcheck,portable-memcheck,synccheck,oracle,bench" },
    seconds: { type: "string", default: "90" },
    "all-peers": { type: "boolean", default: false },
    groups: { type: "string", default: "" },
    weights: { type: "string" },
  },
});
const out = process.env.OUT ?? ".reports";
const TAIL_CHARACTERS = 2500;

interface Step {
  readonly command: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  /** It needs the GPU to itself. */
  readonly isAlone?: boolean;
}

/** Tests marked [large] take minutes under the sanitizer, and add nothing to the portable run. */
function vitest(pattern: string, names = packages): string[] {
  // The server has no tests that need a GPU, and the clients that they load are not in the bundle.
  const files = names.filter((name) => name !== "server").map((name) => `packages/${name}/test`);
  return ["node", "node_modules/vitest/vitest.mjs", "run", "--reporter=dot", `--testNamePattern=${pattern}`, ...files];
}

const SMALL = "^(?!.*\\[(large|process)\\]).*\\[cuda\\]";

/** racecheck loses track of launches in the whole suite, and hangs. */
const CASES = "oracle's cases \\[cuda\\].*contiguous";

function sanitizer(tool: string, pattern = SMALL, env: Step["env"] = {}): Step {
  const options = [`--tool=${tool}`, "--error-exitcode=1", "--report-api-errors=no", "--print-limit=5"];
  // Threads, because vitest kills its child processes, which the sanitizer counts as a failure.
  const command = ["compute-sanitizer", ...options, ...vitest(pattern), "--pool=threads"];
  return { command, env: { WARPFUSE_POOL: "0", ...env } };
}

/** NVRTC gives no PTX, so the step that forces PTX is for these alone. */
const kernels = packages.filter((name) => existsSync(`packages/${name}/src/workloads.ts`));
const others = packages.filter((name) => !kernels.includes(name));
const withOracle = packages.filter((name) => existsSync(`tools/oracle/full_size/${name.replaceAll("-", "_")}.py`));
const benchmark = [
  "node",
  "tools/gpu/benchmark.ts",
  out,
  `--groups=${flags.groups}`,
  ...(flags["all-peers"] ? ["--all-peers"] : []),
  ...packages,
];
const accuracy = ["node", "tools/checkRealLlm.ts", ...(flags.weights ? [`--folder=${flags.weights}`] : [])];
const STEPS: Record<string, Step> = {
  test: { command: vitest("\\[cuda\\]") },
  portable: { command: vitest(SMALL, kernels), env: { WARPFUSE_PORTABLE: "1", CUDA_FORCE_PTX_JIT: "1" } },
  "portable models": { command: vitest(SMALL, others), env: { WARPFUSE_PORTABLE: "1" } },
  memcheck: sanitizer("memcheck"),
  "portable-memcheck": sanitizer("memcheck", SMALL, { WARPFUSE_PORTABLE: "1" }),
  synccheck: sanitizer("synccheck"),
  racecheck: sanitizer("racecheck", CASES),
  oracle: { command: ["python3", "tools/oracle/check_full_size.py", ...withOracle] },
  accuracy: { command: accuracy },
  "portable-accuracy": { command: accuracy, env: { WARPFUSE_PORTABLE: "1" } },
  ranks: { command: ["node", "tools/gpu/checkRanks.ts"] },
  tarballs: { command: ["node", "tools/gpu/checkTarballs.ts", ...kernels] },
  full: { command: ["node", "tools/gpu/checkFullCard.ts"], isAlone: true },
  "small-card": { command: ["node", "tools/gpu/checkSmallCard.ts"], env: { WARPFUSE_PORTABLE: "1" }, isAlone: true },
  tune: { command: ["node", "tools/gpu/tuneTables.ts", out, ...packages], isAlone: true },
  bench: { command: benchmark, isAlone: true },
  "portable-bench": { command: benchmark, env: { WARPFUSE_PORTABLE: "1" }, isAlone: true },
};

async function runStep(name: string): Promise<void> {
  const { command, env, isAlone } = STEPS[name];
  const start = performance.now();
  const child = spawn(command[0], command.slice(1), {
    env: {
      ...process.env,
      WARPFUSE_DEVICE: "cuda",
      WARPFUSE_CACHE_DIR: mkdtempSync(join(tmpdir(), "warpfuse-")),
      NO_COLOR: "1",
      PYTHONUNBUFFERED: "1",
      ...env,
    },
    stdio: ["ignore", "pipe", "pipe"],
    detached: true,
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  // The whole group goes, or a worker that hangs in a kernel would keep the GPU.
  const timer = setTimeout(() => process.kill(-(child.pid as number), "SIGKILL"), 1000 * Number(flags.seconds));
  const [status] = await once(child, "close");
  clearTimeout(timer);

  appendFileSync(join(out, "steps.log"), `\n===== ${name}\n${output}`);
  const verdict = status === 0 ? "ok" : status === null ? "TIMED OUT" : "FAILED";
  console.log(`== ${name}: ${verdict} in ${((performance.now() - start) / 1000).toFixed(0)} s`);
  const summary = output.split("\n").filter((line) => /^\s+Tests |ERROR SUMMARY|RACECHECK SUMMARY|^oracle:/.test(line));
  console.log(isAlone ? output : status === 0 ? summary.join("\n") : output.slice(-TAIL_CHARACTERS));
  if (status !== 0) process.exitCode = 1;
}

const idle = [
  "",
  ...(withOracle.length > 0 ? [] : ["oracle"]),
  ...(kernels.length > 0 ? [] : ["portable", "tarballs"]),
  ...(others.length > 0 ? [] : ["portable models"]),
];
const steps = flags.steps
  .split(",")
  .flatMap((name) => (name === "portable" ? [name, "portable models"] : name))
  .filter((name) => !idle.includes(name));
const unknown = steps.find((name) => !(name in STEPS));
if (unknown) throw new Error(`There is no step ${unknown}; the steps are ${Object.keys(STEPS).join(", ")}.`);
mkdirSync(out, { recursive: true });
await Promise.all(steps.filter((name) => !STEPS[name].isAlone).map(runStep));
for (const name of steps.filter((it) => STEPS[it].isAlone)) await runStep(name);
