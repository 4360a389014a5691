// Installs Warpfuse as users do, in empty projects outside the checkout, and runs the READMEs' examples there.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { packageNames, packInto } from "../shell.ts";

/** Without the workspace's own Node, so that `node` is the one the user has. */
const env = {
  ...process.env,
  PATH: (process.env.PATH ?? "")
    .split(delimiter)
    .filter((it) => !it.startsWith(resolve("node_modules")))
    .join(delimiter),
};

function output(cwd: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
}

function newProject(folder: string, ...installs: string[]): string {
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }));
  output(folder, "npm", "install", "--no-audit", "--no-fund", ...installs);
  return folder;
}

/** Runs a page's first example. Each line that it prints must stand in the example as a comment. */
function runExample(project: string, page: string, scope: string): void {
  const example = readFileSync(page, "utf8").match(/```js\n(.*?)```/s)?.[1] ?? "";
  writeFileSync(join(project, "example.js"), example.replaceAll(/"@?warpfuse\//g, `"${scope}/`));
  const printed = output(project, "node", "example.js").trim();
  assert(printed !== "", `${page}: the example prints nothing`);
  for (const line of printed.split("\n"))
    assert(example.includes(`// ${line}\n`), `${page}: the example prints ${line}`);
}

const kernels = (): string[] => packageNames().filter((name) => !["core", "cli"].includes(name));

function checkTarballs(folder: string): void {
  const core = packInto(folder, "core");
  for (const name of kernels()) {
    const project = newProject(join(folder, name), "--ignore-scripts", "--offline", core, packInto(folder, name));
    runExample(project, `packages/${name}/README.md`, "@warpfuse");
    if (name === "gelu-cat") runExample(project, "README.md", "@warpfuse");
    console.log(`The tarballs of core and ${name} work on Node ${output(project, "node", "--version").trim()}.`);
  }
}

/** Installs the last commit, not the working tree. */
function checkGitInstall(folder: string): void {
  const project = newProject(join(folder, "git"), `git+file://${resolve(".")}`);
  for (const page of ["README.md", ...kernels().map((name) => `packages/${name}/README.md`)]) {
    runExample(project, page, "warpfuse");
  }
  assert.match(output(project, "node_modules/.bin/warpfuse", "demo"), /geluCat/);
  console.log("The git install gives the warpfuse command and every package.");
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
