import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { WarpfuseError } from "@warpfuse/core";
import { beforeEnding } from "../interruption.ts";
import type { Target } from "./measureLoad.ts";

const PROGRAM = join(import.meta.dirname, "../../bin/warpfuse.js");

export const firstKey = (): string | undefined => process.env.WARPFUSE_API_KEY?.match(/\S+/)?.[0];

/** In a process of its own, so that the clients take no time from the engine. */
export async function startServer(model: string, flags: readonly string[]): Promise<Target & Disposable> {
  const child = spawn(process.execPath, [PROGRAM, "serve", "--port=0", ...flags, "--", model], {
    stdio: ["ignore", "pipe", "pipe"],
  });
  const killing = beforeEnding(() => child.kill("SIGKILL"));
  child.stderr.pipe(process.stderr);
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), once(child, "close")]);
  // Its log of requests would bury the progress.
  child.stderr.unpipe().resume();
  if (typeof url !== "string") throw new WarpfuseError("ERR_ARGUMENT", "the server did not start");
  return { url, apiKey: firstKey(), ...killing };
}
