// The root package's commands. Usage: node tools/workspace.ts COMMAND [ARGUMENT...]
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { findNvcc } from "./findNvcc.ts";
import { bundleForGpu } from "./gpu/bundleForGpu.ts";
import { bundleForInstall } from "./install/bundleForInstall.ts";
import { checkInstalls } from "./install/checkInstalls.ts";
import { checkGridWaits } from "./lint/checkGridWaits.ts";
import { checkImports } from "./lint/checkImports.ts";
import { checkApi, checkPackages } from "./release/checkPackages.ts";
import { rootVersion } from "./release/rootVersion.ts";
import { report } from "./report.ts";
import { packageNames, packInto, run, trackedFiles, tryRun } from "./shell.ts";

const nvcc = findNvcc();
// turbo does not hash the compiler, so without this it would restore a CPU-only build after nvcc is installed.
process.env.WARPFUSE_NVCC = nvcc?.version ?? "none";
process.env.TURBO_TELEMETRY_DISABLED = "1";

function turbo(tasks: string[], logs: string): string[] {
  return ["run", ...tasks, `--output-logs=${logs}`, "--concurrency=2", "--no-update-notifier", "--ui=stream"];
}

function build(): void {
  run("turbo", turbo(["build", "build:native"], "errors-only"));
  if (!nvcc) console.log("nvcc 13 was not found, so the CUDA code was not built: only the CPU reference works.\n");
}

async function test(): Promise<void> {
  // A test run that was cached without a GPU must not stand in for one with a GPU.
  const { probeCuda } = await import("../packages/core/dist/kit.js");
  process.env.WARPFUSE_GPUS = JSON.stringify(probeCuda().gpus);
  const reports = packageNames().map((name) => `packages/${name}/.reports/tests.json`);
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

function lint(): void {
  run("biome", ["ci", "--error-on-warnings"]);
  run("tsc", ["--project", "tools"]);
  run("clang-format", ["--dry-run", "--Werror", ...trackedFiles("*.cu", "*.cuh", "*.cpp", "*.h")]);
  run("ruff", ["check"]);
  run("ruff", ["format", "--check"]);
  checkImports();
  checkGridWaits();
  checkApi(false);
  checkPackages();
  if (JSON.parse(readFileSync("package.json", "utf8")).version !== rootVersion("."))
    throw new Error("The root package's version is behind: run `npm run version-packages`.");
  const stale = report();
  if (stale.length > 0) throw new Error(`The figures in ${stale.join(" and ")} were stale; commit the new ones.`);
}

function version(): void {
  run("changeset", ["version"]);
  const manifest = { ...JSON.parse(readFileSync("package.json", "utf8")), version: rootVersion(".") };
  writeFileSync("package.json", `${JSON.stringify(manifest, null, 2)}\n`);
}

function pack(): void {
  mkdirSync("tarballs", { recursive: true });
  for (const name of packageNames()) console.log(packInto("tarballs", name));
}

const [command, ...rest] = process.argv.slice(2).filter((argument) => argument !== "--");

/** Each runs after a build. */
const commands: Record<string, () => unknown> = {
  build: () => {},
  start: () => run("node", ["packages/cli/bin/warpfuse.js", "demo", ...rest]),
  test,
  lint,
  version,
  pack,
  report,
  api: () => checkApi(true),
  bundle: bundleForInstall,
  "gpu-bundle": bundleForGpu,
  "check-installs": checkInstalls,
};
// A release also holds machine code for Ada and Blackwell, which would otherwise compile the PTX on first use.
if (command === "pack" || rest.includes("--release")) {
  process.env.WARPFUSE_ARCHS ??= "80-real 89-real 90a-real 100-real 120-real 80-virtual";
  process.env.WARPFUSE_WERROR ??= "1";
}
build();
await commands[command]();
