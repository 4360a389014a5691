// Builds the native code of the package in the working folder into its lib/. For the CPU path alone it leaves lib/ empty.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname } from "node:path";
import { createInterface } from "node:readline";
import { askedArchitectures, GENERAL } from "./architectures.ts";
import { findNvcc } from "./findNvcc.ts";

/** ptxas only remarks on these, but each one ruins a Hopper kernel's speed. */
const FATAL_REMARKS = /wgmma\.mma_async instructions are serialized|'?setmaxnreg'? ignored/;

/** The lines of ptxas's resource report, which is kept in build/build.log. */
const REPORT_LINE = /^ptxas info|bytes stack frame/;

/** Make and Ninja both name each source file so. */
const SOURCE_LINE = /Building (?:CUDA|CXX) object .*\/([^/]+)\.o$/;

const name = basename(process.cwd());

/** Runs a step of cmake-js, and shows the files that it compiles. */
async function runStep(step: string[]): Promise<{ status: number; output: string }> {
  const child = spawn("cmake-js", [...step, "-d", "native", "-O", "build"]);
  let output = "";
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      output += `${line}\n`;
      const source = line.match(SOURCE_LINE)?.[1];
      if (source) console.log(`  ${name}: ${source}`);
    });
  }
  const [status] = await once(child, "close");
  return { status, output };
}

rmSync("lib", { recursive: true, force: true });
mkdirSync("lib");
const nvcc = process.env.WARPFUSE_NVCC === "none" ? undefined : findNvcc();
if (nvcc === undefined) {
  writeFileSync("lib/build.json", JSON.stringify({ architectures: [] }));
  process.exit(0);
}

const architectures = askedArchitectures() ?? GENERAL;
const definitions = {
  CMAKE_CUDA_COMPILER: nvcc.path,
  NODE_ADDON_API_DIR: dirname(createRequire(import.meta.url).resolve("node-addon-api")),
  NODE_API_HEADERS_DIR: createRequire(import.meta.url)("node-api-headers").include_dir,
  WARPFUSE_ARCHS: architectures.join(";"),
  WARPFUSE_WERROR: process.env.WARPFUSE_WERROR ?? "0",
  WARPFUSE_DEBUG: process.env.WARPFUSE_DEBUG ?? "0",
};
const flags = Object.entries(definitions).map(([name, value]) => `--CD${name}=${value}`);
let log = "";
for (const step of [["configure", ...flags], ["build"]]) {
  const { status, output } = await runStep(step);
  log += output;
  const lines = log.split("\n");
  if (status !== 0 || FATAL_REMARKS.test(log)) {
    console.error(lines.filter((line) => FATAL_REMARKS.test(line) || !REPORT_LINE.test(line)).join("\n"));
    // Objects that ptxas remarked on would otherwise pass the next build as up to date.
    if (status === 0) rmSync("build", { recursive: true });
    process.exit(1);
  }
}
writeFileSync("build/build.log", log);
// A stack frame holds spilled registers, or an array that the compiler could not keep in them.
const spills = [...log.matchAll(/function '(\S+)' for '(sm_\w+)'\n.*\n\s*[1-9]\d* bytes stack frame/g)];
for (const [, kernel, architecture] of spills) console.warn(`warning: ${kernel} uses local memory on ${architecture}`);
if (spills.length > 0 && definitions.WARPFUSE_WERROR !== "0") {
  rmSync("build", { recursive: true });
  process.exit(1);
}
for (const line of log.split("\n")) if (/warning/.test(line)) console.warn(line);

for (const file of readdirSync("build/Release")) copyFileSync(`build/Release/${file}`, `lib/${file}`);
writeFileSync("lib/build.json", JSON.stringify({ toolkit: nvcc.version, architectures }));
console.log(`Built ${name} for ${architectures.join(", ")}.`);
