import { cpus } from "node:os";
import { device } from "../packages/core/dist/index.js";
import { saveReport } from "./gpu/saveReport.ts";
import { currentCommit } from "./shell.ts";

/** For figures that depend on the processor and on Node, and on no GPU. */
export function saveHostReport(name: string, figures: object): void {
  const host = { commit: currentCommit(), device: cpus()[0].model.trim(), node: process.versions.node };
  saveReport(name, device("cpu"), { ...host, ...figures });
}
