import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

/** Each program, with the flags that make it short. */
const PROGRAMS: Record<string, string[]> = {
  measureEngine: ["--requests=1"],
  measureImageRequests: [],
  measureImages: ["--alone"],
  measureLlm: [],
  measureServer: ["--requests=1", "--input=8", "--output=8"],
};

/** Runs the programs that measure whole models on tiny ones, so that a broken one shows before a GPU is hired. */
export async function rehearse(): Promise<void> {
  const out = mkdtempSync(join(tmpdir(), "warpfuse-"));
  const env = { ...process.env, WARPFUSE_DEVICE: "cpu", OUT: out };
  await Promise.all(
    Object.entries(PROGRAMS).map(([name, flags]) =>
      promisify(execFile)("node", [join(import.meta.dirname, `${name}.ts`), "--tiny", ...flags], { env }),
    ),
  );
  console.log(`The programs wrote ${readdirSync(out).join(", ")}.`);
  rmSync(out, { recursive: true });
}
