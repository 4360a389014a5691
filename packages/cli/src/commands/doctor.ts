import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { KernelModule, probeCuda, showBytes } from "@warpfuse/core/kit";
import { type InstalledPackage, installedPackages, readJson } from "../installedKernels.ts";
import { printJson, printTable } from "../output.ts";

interface Build {
  readonly toolkit?: string;
  readonly architectures: readonly string[];
}

function examine({
  name,
  version,
  folder,
}: InstalledPackage): Build & { name: string; version: string; problem?: string } {
  const record = join(folder, "lib/build.json");
  const build: Build = existsSync(record) ? readJson(record) : { architectures: [] };
  try {
    new KernelModule(name, pathToFileURL(join(folder, "lib/kernels.node"))).names();
    return { name, version, ...build };
  } catch (error) {
    return { name, version, ...build, problem: (error as Error).message };
  }
}

/** Exit status 1 means that the kernels cannot run on a GPU here. */
export function doctor(flags: { json?: boolean }): void {
  const { driverCuda, gpus, problem } = probeCuda();
  const packages = installedPackages()
    .filter((it) => it.hasKernels)
    .map(examine);
  // An install without CUDA code has one problem, not one for each package.
  const faulty = packages.some((it) => it.architectures.length > 0) ? packages : packages.slice(0, 1);
  const problems = [...new Set([problem, ...faulty.map((it) => it.problem)])].filter((it) => it !== undefined);
  if (problems.length > 0) process.exitCode = 1;
  const system = `Node ${process.versions.node} on ${process.platform} ${process.arch}`;
  if (flags.json) {
    printJson({ system, driverCuda, gpus, packages, problems });
    return;
  }

  console.log(`${system}\nDriver: ${driverCuda ? `supports CUDA ${driverCuda}` : "not loaded"}`);
  for (const [ordinal, { info, problem: fault }] of gpus.entries()) {
    const facts = `capability ${info.computeCapability.join(".")}, ${info.smCount} SMs, ${showBytes(info.totalMemory)}`;
    console.log(`cuda:${ordinal}: ${info.name}, ${facts}${fault ? " (unusable)" : ""}`);
  }
  console.log();
  printTable(
    ["Package", "Version", "Toolkit", "Built for"],
    packages.map((it) => [it.name, it.version, it.toolkit ?? "", it.architectures.join(", ") || "the CPU only"]),
  );
  console.log(`\n${problems.length > 0 ? problems.join("\n") : "Ready: the kernels run on the GPU."}`);
}
