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
  /** Whether it is built with a `lib/kernels.node`. */
  readonly hasKernels: boolean;
  /** Whether it exports problems to check and time. */
  readonly hasWorkloads: boolean;
}

interface Manifest {
  readonly name: string;
  readonly version: string;
  readonly exports?: object;
  readonly files?: readonly string[];
}

export interface KernelPackage extends InstalledPackage {
  /** Every export of the package. */
  readonly library: Readonly<Record<string, unknown>>;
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
    const { name, version, exports = {}, files = [] } = readJson<Manifest>(manifest);
    // nccl's addon only calls NCCL.
    const hasKernels = files.includes("lib") && short !== "nccl";
    return { name, version, folder: dirname(manifest), hasKernels, hasWorkloads: "./workloads" in exports };
  });
}

export function expectInstalled(purpose: string, short: string): void {
  if (installedPackages().some(({ name }) => name === `${SCOPE}/${short}`)) return;
  throw new WarpfuseError("ERR_ARGUMENT", `${purpose} need ${SCOPE}/${short}; install it`);
}

const load = (entry: string) => import(pathToFileURL(require.resolve(entry)).href);

function expectSome<Found>(found: Found[]): Found[] {
  if (found.length > 0) return found;
  throw new WarpfuseError("ERR_ARGUMENT", `no kernel package is installed; add one, such as ${SCOPE}/gelu-cat`);
}

async function open(installed: InstalledPackage): Promise<KernelPackage> {
  const [library, { workloads }] = await Promise.all([load(installed.name), load(`${installed.name}/workloads`)]);
  return { ...installed, library, workloads, targets: readJson(join(installed.folder, "bench/targets.json")) };
}

export async function installedKernels(): Promise<KernelPackage[]> {
  return Promise.all(expectSome(installedPackages().filter((it) => it.hasWorkloads)).map(open));
}

export async function installedOps(): Promise<Op[]> {
  const packages = installedPackages().filter((it) => it.hasKernels);
  const exported = (await Promise.all(packages.map((it) => load(it.name)))).flatMap(Object.values);
  return expectSome(exported.filter((it): it is Op => typeof it === "function" && "definition" in it));
}

/** The command line is wrong: exit status 2. */
export class UsageError extends Error {}

export function unknownOp(name: string, known: readonly string[]): UsageError {
  return new UsageError(`${show(name)} is unknown; expected ${listed([...new Set(known)])}`);
}
