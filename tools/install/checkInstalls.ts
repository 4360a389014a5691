// Installs Warpfuse as users do, in empty projects outside the checkout, and runs the manual's examples there.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { packageNames, packInto, readJson, trackedFiles } from "../shell.ts";
import { examplesOf, expectPrinted } from "./examples.ts";

/** Without the workspace's own Node, so that `node` is the one the user has. */
const env = {
  ...process.env,
  PATH: (process.env.PATH ?? "")
    .split(delimiter)
    .filter((it) => !it.startsWith(resolve("node_modules")))
    .join(delimiter),
};
const NODES = ["node", process.execPath];
/** These have third-party dependencies. Every other package must install with no network. */
const USE_REGISTRY = ["diffusion", "hub", "llm", "server"];

function output(cwd: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
}

function newProject(folder: string, [manager, ...command]: string[]): string {
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }));
  output(folder, manager, ...command);
  return folder;
}

function runExamples(project: string, page: string, scope: string, node = "node"): void {
  for (const example of examplesOf(page)) {
    writeFileSync(join(project, "example.js"), example.replaceAll(/"@?warpfuse\//g, `"${scope}/`));
    expectPrinted(page, example, output(project, node, "example.js"));
  }
}

interface Manifest {
  readonly dependencies?: Record<string, string>;
  readonly peerDependencies?: Record<string, string>;
}

const manifestOf = (name: string) => readJson<Manifest>(`packages/${name}/package.json`);

/** A package, its peers, and theirs. */
function withPeers(name: string): string[] {
  const names = new Set([name]);
  for (const it of names) {
    for (const peer of Object.keys(manifestOf(it).peerDependencies ?? {})) names.add(peer.replace("@warpfuse/", ""));
  }
  return [...names];
}

/** The git install has the root's dependencies alone, so they must be those of all the packages. */
function checkRootDependencies(): void {
  const { dependencies = {} } = readJson<Manifest>("package.json");
  for (const name of packageNames()) {
    for (const [library, range] of Object.entries(manifestOf(name).dependencies ?? {})) {
      assert.equal(
        dependencies[library],
        range,
        `The root package.json must depend on ${library} ${range}, as ${name} does`,
      );
    }
  }
}

/** Each package with its peers alone. */
function checkTarballs(folder: string): void {
  const tarballs = new Map(packageNames().map((name) => [name, packInto(folder, name)]));
  for (const name of packageNames().filter((it) => it !== "cli" && it !== "nccl")) {
    const files = withPeers(name).map((it) => tarballs.get(it) as string);
    for (const command of [
      ["npm", "install", "--no-audit"],
      ["pnpm", "add"],
    ]) {
      const project = newProject(join(folder, `${name}-${command[0]}`), [
        ...command,
        "--ignore-scripts",
        USE_REGISTRY.includes(name) ? "--prefer-offline" : "--offline",
        ...files,
      ]);
      const pages = [`packages/${name}/README.md`, ...(name === "gelu-cat" ? ["README.md"] : [])];
      for (const node of NODES) for (const page of pages) runExamples(project, page, "@warpfuse", node);
    }
  }
  const versions = NODES.map((node) => output(folder, node, "--version").trim());
  console.log(`The tarballs work under npm and pnpm, on Node ${versions.join(" and ")}.`);
}

/** Installs the last commit, not the working tree. */
function checkGitInstall(folder: string): void {
  const project = newProject(join(folder, "git"), ["npm", "install", "--no-audit", `git+file://${resolve(".")}`]);
  for (const page of trackedFiles("*.md")) runExamples(project, page, "warpfuse");
  for (const name of packageNames().filter((it) => it !== "cli"))
    output(project, "node", "--eval", `import("warpfuse/${name}")`);
  assert.match(output(project, "node_modules/.bin/warpfuse", "demo"), /geluCat/);
  console.log("The git install gives the warpfuse command and every package, and the manual's examples run on it.");
}

export function checkInstalls(): void {
  checkRootDependencies();
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  try {
    checkTarballs(folder);
    checkGitInstall(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
