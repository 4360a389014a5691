import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export const COMMAND = fileURLToPath(new URL("../bin/warpfuse.js", import.meta.url));

/** Runs the command as a user would. */
export function warpfuse(args, { cwd, env, input } = {}) {
  const options = { cwd, input, env: { ...process.env, WARPFUSE_DEVICE: "cpu", ...env }, encoding: "utf8" };
  return spawnSync(process.execPath, [COMMAND, ...args], options);
}
