import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Device } from "../../packages/core/dist/index.js";
import { settings } from "../../packages/core/dist/settings.js";
import { COMMIT_FILE } from "./bundleForGpu.ts";

/** `$OUT/NAME.json`; under WARPFUSE_PORTABLE=1, `NAME.portable.json`. */
export function reportPath(name: string): string {
  return join(process.env.OUT ?? ".reports", `${name}${settings.portable ? ".portable" : ""}.json`);
}

/** Gives the text that it wrote. */
export function writeReport(name: string, device: Device, figures: object): string {
  const commit = existsSync(COMMIT_FILE) ? readFileSync(COMMIT_FILE, "utf8").trim() : undefined;
  const report = { commit, device: device.info.name, weights: "seeded", ...figures };
  const json = JSON.stringify(report, (_, it) => (typeof it === "number" ? Number(it.toFixed(3)) : it), 2);
  mkdirSync(dirname(reportPath(name)), { recursive: true });
  writeFileSync(reportPath(name), `${json}\n`);
  return json;
}

/** Also prints it. */
export function saveReport(name: string, device: Device, figures: object): void {
  console.log(writeReport(name, device, figures));
}
