import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Device } from "../../packages/core/dist/index.js";
import { COMMIT_FILE } from "./bundleForGpu.ts";

/** Prints it, and writes it to `$OUT`. */
export function saveReport(name: string, device: Device, figures: object): void {
  const commit = existsSync(COMMIT_FILE) ? readFileSync(COMMIT_FILE, "utf8").trim() : undefined;
  const report = { commit, device: device.info.name, weights: "seeded", ...figures };
  const json = JSON.stringify(report, (_, it) => (typeof it === "number" ? Number(it.toFixed(3)) : it), 2);
  console.log(json);
  const out = process.env.OUT ?? ".reports";
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, `${name}.json`), `${json}\n`);
}
