import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Device } from "../../packages/core/dist/index.js";
import { settings } from "../../packages/core/dist/settings.js";
import { COMMIT_FILE } from "./bundleForGpu.ts";

/** Prints it, and writes `$OUT/NAME.json`; under WARPFUSE_PORTABLE=1, `NAME.portable.json`. */
export function saveReport(name: string, device: Device, figures: object): void {
  const commit = existsSync(COMMIT_FILE) ? readFileSync(COMMIT_FILE, "utf8").trim() : undefined;
  const report = { commit, device: device.info.name, weights: "seeded", ...figures };
  const json = JSON.stringify(report, (_, it) => (typeof it === "number" ? Number(it.toFixed(3)) : it), 2);
  console.log(json);
  const out = process.env.OUT ?? ".reports";
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, `${name}${settings.portable ? ".portable" : ""}.json`), `${json}\n`);
}
