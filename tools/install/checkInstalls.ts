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

/** Each package with its peers alone. */
function checkTarballs(folder: string): void {
  const tarballs = new Map(packageNames().map((name) => [`@warpfuse/${name}`, packInto(folder, name)]));
  for (const name of packageNames().filter((it) => it !== "cli" && it !== "nccl")) {
    const { peerDependencies = {} } = readJson<{ peerDependencies?: object }>(`packages/${name}/package.json`);
    const files = [...Object.keys(peerDependencies), `@warpfuse/${name}`].map((it) => tarballs.get(it) as string);
    for (const command of [
      ["npm", "install", "--no-audit"],
      ["pnpm", "add"],
    ]) {
      const project = newProject(join(folder, `${name}-${command[0]}`), [
        ...command,
        "--ignore-scripts",
        "--offline",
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
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  try {
    checkTarballs(folder);
    checkGitInstall(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
