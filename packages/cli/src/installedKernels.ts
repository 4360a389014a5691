import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Op, WarpfuseError } from "@warpfuse/core";
import { listed, show, type TargetGroup, type Workload } from "@warpfuse/core/kit";

const SCOPE = "@warpfuse";
const require = createRequire(import.meta.url);

export interface InstalledPackage {
  readonly name: string;
  readonly version: string;
  readonly folder: string;
  /** Kernel packages are the ones that export workloads. */
  readonly isKernel: boolean;
}

export interface KernelPackage extends InstalledPackage {
  /** Every export of the package. */
  readonly library: Readonly<Record<string, unknown>>;
  readonly ops: readonly Op[];
  readonly workloads: readonly Workload[];
  readonly targets: readonly TargetGroup[];
}

export function readJson<T>(path: string): T {
  return JSON.parse(readFileSync(path, "utf8"));
}

/** The Warpfuse packages that Node can find from here. */
export function installedPackages(): InstalledPackage[] {
  const scopes = (require.resolve.paths(SCOPE) ?? []).map((path) => join(path, SCOPE)).filter(existsSync);
  const names = scopes.flatMap((scope) =>
    readdirSync(scope).filter((it) => existsSync(join(scope, it, "package.json"))),
  );
  return [...new Set(names)].sort().map((short) => {
    const manifest = require.resolve(`${SCOPE}/${short}/package.json`);
    const { name, version, exports = {} } = readJson<{ name: string; version: string; exports?: object }>(manifest);
    return { name, version, folder: dirname(manifest), isKernel: "./workloads" in exports };
  });
}

export function expectInstalled(purpose: string, short: string): void {
  if (installedPackages().some(({ name }) => name === `${SCOPE}/${short}`)) return;
  throw new WarpfuseError("ERR_ARGUMENT", `${purpose} need ${SCOPE}/${short}; install it`);
}

async function open(installed: InstalledPackage): Promise<KernelPackage> {
  const load = (entry: string) => import(pathToFileURL(require.resolve(installed.name + entry)).href);
  const [library, { workloads }] = await Promise.all([load(""), load("/workloads")]);
  const ops = Object.values(library).filter((it): it is Op => typeof it === "function" && "definition" in it);
  return { ...installed, library, ops, workloads, targets: readJson(join(installed.folder, "bench/targets.json")) };
}

export async function installedKernels(): Promise<KernelPackage[]> {
  const kernels = installedPackages().filter(({ isKernel }) => isKernel);
  if (kernels.length > 0) return Promise.all(kernels.map(open));
  throw new WarpfuseError("ERR_ARGUMENT", `no kernel package is installed; add one, such as ${SCOPE}/gelu-cat`);
}

/** The command line is wrong: exit status 2. */
export class UsageError extends Error {}

export function unknownOp(name: string, known: readonly string[]): UsageError {
  return new UsageError(`${show(name)} is unknown; expected ${listed([...new Set(known)])}`);
}
