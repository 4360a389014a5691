import { homedir } from "node:os";
import { join } from "node:path";

const isOn = (name: string): boolean => process.env[name] === "1";

/** Switches from the environment, read once: `process.env` is too slow for every call. */
export const settings = {
  portable: isOn("WARPFUSE_PORTABLE"),
  log: isOn("WARPFUSE_LOG"),
  check: isOn("WARPFUSE_CHECK"),
  startsEarly: process.env.WARPFUSE_PDL !== "0",
  pool: process.env.WARPFUSE_POOL !== "0",
};

/** Where tuning results and compiled kernels are kept. */
export function cacheFolder(): string {
  const { WARPFUSE_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return WARPFUSE_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "warpfuse");
}
