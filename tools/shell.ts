import { execFileSync, type SpawnSyncOptions, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";

/** Runs a program with its output shown, and says whether it succeeded. */
export function tryRun(program: string, args: readonly string[], options: SpawnSyncOptions = {}): boolean {
  const { status, error } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (error) console.error(`${program}: ${error.message}`);
  return status === 0;
}

/** Ends this process if the program fails. */
export function run(program: string, args: readonly string[], options: SpawnSyncOptions = {}): void {
  if (!tryRun(program, args, options)) process.exit(1);
}

/** Runs a program in silence. */
export function succeeds(program: string, ...args: string[]): boolean {
  return spawnSync(program, args, { stdio: "ignore" }).status === 0;
}

export function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

export function readJson<T>(path: string): T {
  return JSON.parse(readFileSync(path, "utf8"));
}

export function currentCommit(): string {
  return execFileSync("git", ["describe", "--always", "--dirty", "--exclude=*"], { encoding: "utf8" }).trim();
}

interface Manifest {
  readonly private?: boolean;
  readonly scripts?: Readonly<Record<string, string>>;
}

function packagesWhere(holds: (manifest: Manifest) => boolean): string[] {
  const path = (name: string): string => `packages/${name}/package.json`;
  return readdirSync("packages").filter((name) => existsSync(path(name)) && holds(readJson(path(name))));
}

/** The packages that users install. The private ones are built into these. */
export function packageNames(): string[] {
  return packagesWhere((it) => !it.private);
}

export function testedPackageNames(): string[] {
  return packagesWhere((it) => it.scripts?.test !== undefined);
}

/** Each library's name, with a module that it exports. */
export function entryPoints(): [name: string, entry: string][] {
  const libraries = packageNames().filter((name) => name !== "cli");
  return [...libraries.map((name): [string, string] => [name, "index"]), ["core", "kit"]];
}

/** The files that git does not ignore. */
export function trackedFiles(...patterns: string[]): string[] {
  const args = ["ls-files", "--cached", "--others", "--exclude-standard", ...patterns];
  return execFileSync("git", args, { encoding: "utf8" }).split("\n").filter(existsSync);
}

const MOST_TARBALL_BYTES = 15e6;

/** Packs a built package as it would be published, and gives the tarball's path. */
export function packInto(folder: string, name: string): string {
  const tarball = resolve(folder, `warpfuse-${name}.tgz`);
  execFileSync("pnpm", ["pack", "--out", tarball], { cwd: `packages/${name}` });
  if (statSync(tarball).size > MOST_TARBALL_BYTES) throw new Error(`${tarball} is above 15 MB.`);
  return tarball;
}
