// Runs each page's install in an empty project outside the checkout, and then the page's examples, unchanged.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { packageNames, packInto, readJson, trackedFiles } from "../shell.ts";
import { examplesOf, expectPrinted, installOf } from "./examples.ts";
import { userEnvironment } from "./userEnvironment.ts";

const NODES = ["node", process.execPath];
const [GIT, ALL_TARBALLS] = ["git+file:///path/to/warpfuse", "./warpfuse-*.tgz"];
const MANAGERS = { npm: "npm install --no-audit", pnpm: "pnpm add" };

function output(cwd: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd, env: userEnvironment(), encoding: "utf8", stdio: "pipe" });
}

function dependenciesOf(folder: string): Record<string, string> {
  return readJson<{ dependencies?: Record<string, string> }>(`${folder}/package.json`).dependencies ?? {};
}

/** The git install has the root's dependencies alone, so they must be those of all the packages. */
function checkRootDependencies(): void {
  for (const name of packageNames()) {
    for (const [library, range] of Object.entries(dependenciesOf(`packages/${name}`))) {
      const message = `The root package.json must depend on ${library} ${range}, as ${name} does`;
      assert.equal(dependenciesOf(".")[library], range, message);
    }
  }
}

function needsRegistry(install: string): boolean {
  const named = packageNames().filter((name) => install === ALL_TARBALLS || install.includes(`warpfuse-${name}.tgz`));
  return named.some((name) => Object.keys(dependenciesOf(`packages/${name}`)).length > 0);
}

/** A kernel's page installs it with core alone, and with no network. */
function checkKernelsStandAlone(): void {
  const isKernel = (name: string): boolean => existsSync(`packages/${name}/native`) && !["core", "nccl"].includes(name);
  for (const name of packageNames().filter(isKernel)) {
    const install = installOf(`packages/${name}/README.md`);
    assert.equal(install, `./warpfuse-core.tgz ./warpfuse-${name}.tgz`);
    assert(!needsRegistry(install), `${name} or core has a third-party dependency`);
  }
}

function newProject(folder: string, tarballs: readonly string[], manager: string, install: string): string {
  const project = mkdtempSync(join(folder, "project-"));
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
  for (const tarball of tarballs) copyFileSync(tarball, join(project, basename(tarball)));
  const flags = `--ignore-scripts ${needsRegistry(install) ? "--prefer-offline" : "--offline"}`;
  // The git install takes the last commit, not the working tree.
  output(
    project,
    "sh",
    "-c",
    `${manager} ${install === GIT ? '"$0"' : `${flags} ${install}`}`,
    `git+file://${resolve(".")}`,
  );
  return project;
}

function runExamples(project: string, page: string): void {
  for (const example of examplesOf(page)) {
    writeFileSync(join(project, "example.js"), example);
    for (const node of NODES) expectPrinted(page, example, output(project, node, "example.js"));
  }
}

function runCommands(project: string): void {
  const env = { ...process.env, INSTALLED_IN: project };
  execFileSync("vitest", ["run", "--dir", "tools/install", "--reporter=dot"], { env, stdio: "inherit" });
}

function checkPages(folder: string): void {
  const tarballs = packageNames().map((name) => packInto(folder, name));
  const pages = trackedFiles("*.md").filter((page) => examplesOf(page).length > 0);
  for (const install of new Set([...pages.map(installOf), ALL_TARBALLS, GIT])) {
    for (const manager of install === GIT ? [MANAGERS.npm] : Object.values(MANAGERS)) {
      const project = newProject(folder, tarballs, manager, install);
      for (const page of pages.filter((it) => installOf(it) === install)) runExamples(project, page);
      if (install === GIT || install === ALL_TARBALLS) runCommands(project);
      if (install !== GIT) continue;
      for (const name of packageNames().filter((it) => it !== "cli"))
        output(project, "node", "--eval", `import("warpfuse/${name}")`);
    }
    console.log(`Works: npm install ${install}`);
  }
}

export function checkInstalls(): void {
  checkRootDependencies();
  checkKernelsStandAlone();
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  try {
    checkPages(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
