import { type SpawnSyncReturns, spawnSync } from "node:child_process";

/** Runs an ES module in a process of its own, with core's exports in scope as `core`. */
export function runProgram(
  source: string,
  env: Readonly<Record<string, string>> = {},
  flags: readonly string[] = [],
): SpawnSyncReturns<string> {
  const program = `import * as core from "${new URL("../dist/index.js", import.meta.url)}";\n${source}`;
  const options = { env: { ...process.env, ...env }, encoding: "utf8", timeout: 50_000 } as const;
  return spawnSync(process.execPath, [...flags, "--input-type=module", "--eval", program], options);
}
