// The root package's commands. Usage: node tools/workspace.ts COMMAND [ARGUMENT...]
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { bundleForGpu } from "./gpu/bundleForGpu.ts";
import { rehearse } from "./gpu/rehearse.ts";
import { bundleForInstall } from "./install/bundleForInstall.ts";
import { checkInstalls } from "./install/checkInstalls.ts";
import { checkGridWaits } from "./lint/checkGridWaits.ts";
import { checkImports } from "./lint/checkImports.ts";
import { checkRebuilds } from "./lint/checkRebuilds.ts";
import { architecturesOfMachine, askedArchitectures, GENERAL, RELEASE } from "./native/architectures.ts";
import { type CudaBuild, chooseCompiler, hasGpu } from "./native/chooseCompiler.ts";
import { install } from "./native/toolsets.ts";
import { writeReference } from "./reference/writeReference.ts";
import { checkApi, checkPackages } from "./release/checkPackages.ts";
import { checkVersions } from "./release/checkVersions.ts";
import { report } from "./report/report.ts";
import { packageNames, packInto, readJson, run, testedPackageNames, trackedFiles, tryRun } from "./shell.ts";
import { build, turbo } from "./turbo.ts";

const TOY = "packages/llm/test/fixtures/qwen-chat";

function start(flags: string[]): void {
  const warpfuse = (...args: string[]): void => run("node", ["packages/cli/bin/warpfuse.js", ...args]);
  warpfuse("demo", ...flags);
  if (flags.includes("--json")) return;
  const question = "Count from 1 to 12.";
  console.log(`\nThe bundled model is a toy: a Qwen3.5 of 4 MB that knows little but counting.\n> ${question}`);
  const device = flags.length > 0 || process.env.WARPFUSE_DEVICE || hasGpu() ? flags : ["--device=cpu"];
  warpfuse("generate", TOY, question, "--temperature=0", "--no-thinking", ...device);
  console.log("\nFor a real one: node packages/cli/bin/warpfuse.js chat HuggingFaceTB/SmolLM2-135M-Instruct");
}

async function test(): Promise<void> {
  // A test run that was cached without a GPU must not stand in for one with a GPU.
  const { probeCuda } = await import("../packages/core/dist/kit.js");
  process.env.WARPFUSE_GPUS = JSON.stringify(probeCuda().gpus);
  // Most of a short process's time goes to compiling the same modules.
  process.env.NODE_COMPILE_CACHE ??= resolve("node_modules/.cache/compiled");
  const reports = testedPackageNames().map((name) => `packages/${name}/.reports/tests.json`);
  for (const report of reports) rmSync(report, { force: true });
  const passed = tryRun("turbo", [...turbo(["test"], "new-only"), "--continue"]);

  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const report of reports) {
    const run = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")) : { success: false };
    counts.passed += run.numPassedTests ?? 0;
    // A file that fails to load has no tests to count.
    counts.failed += run.numFailedTests || Number(!run.success);
    counts.skipped += (run.numPendingTests ?? 0) + (run.numTodoTests ?? 0);
  }
  console.log(`${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped`);
  process.exitCode = passed && counts.failed === 0 ? 0 : 1;
}

async function lint(): Promise<void> {
  install("checks");
  run("biome", ["ci", "--error-on-warnings"]);
  run("tsc", ["--project", "tools"]);
  run("clang-format", ["--dry-run", "--Werror", ...trackedFiles("*.cu", "*.cuh", "*.cpp", "*.h")]);
  run("ruff", ["check"]);
  run("ruff", ["format", "--check"]);
  // The two folders have modules of the same names, and a peer finds its own first.
  run("ty", ["check", "tools/oracle", "--extra-search-path=tools/oracle"]);
  run("ty", ["check", "tools/peers", "--extra-search-path=tools/peers", "--extra-search-path=tools/oracle"]);
  checkImports();
  checkGridWaits();
  checkRebuilds();
  checkApi(false);
  checkPackages();
  await writeReference();
  checkVersions();
  const stale = report();
  if (stale.length > 0) throw new Error(`The figures in ${stale.join(" and ")} were stale; commit the new ones.`);
}

function version(): void {
  run("changeset", ["version"]);
  // Changesets knows only the workspace's packages, which the root bundles.
  const { version } = readJson<{ version: string }>("packages/core/package.json");
  const manifest = { ...readJson<object>("package.json"), version };
  writeFileSync("package.json", `${JSON.stringify(manifest, null, 2)}\n`);
}

function pack(): void {
  mkdirSync("tarballs", { recursive: true });
  for (const name of packageNames()) console.log(packInto("tarballs", name));
}

const [command, ...rest] = process.argv.slice(2).filter((argument) => argument !== "--");

/** Each runs after a build. */
const commands: Record<string, [CudaBuild, () => unknown]> = {
  start: ["if built before", () => start(rest)],
  test: ["if built before", test],
  version: ["if built before", version],
  report: ["if built before", report],
  reference: ["if built before", writeReference],
  rehearse: ["if built before", rehearse],
  api: ["if built before", () => checkApi(true)],
  build: ["with a compiler", () => {}],
  bundle: ["always", bundleForInstall],
  lint: ["always", lint],
  pack: ["always", pack],
  "gpu-bundle": ["always", bundleForGpu],
  "check-installs": ["always", checkInstalls],
};
const isRelease = command === "pack" || rest.includes("--release");
if (isRelease) process.env.WARPFUSE_WERROR ??= "1";
const architectures =
  askedArchitectures() ?? (command === "bundle" ? architecturesOfMachine() : isRelease ? RELEASE : GENERAL);
// turbo hashes this, so the same list reuses a build whether it was asked for or chosen. check-installs hands it on.
process.env.WARPFUSE_ARCHS = architectures.join(" ");
const [cudaBuild, action] = commands[command];
await build(architectures.length > 0 ? chooseCompiler(cudaBuild) : undefined);
await action();
