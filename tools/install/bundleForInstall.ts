import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { entryPoints, packageNames, readJson } from "../shell.ts";

/** Fills bundle/, which is all that a git install keeps: every built package, and an entry `warpfuse/NAME` for each. */
export function bundleForInstall(): void {
  rmSync("bundle", { recursive: true, force: true });
  mkdirSync("bundle/core", { recursive: true });
  for (const name of packageNames()) {
    const { files } = readJson<{ files: string[] }>(`packages/${name}/package.json`);
    for (const file of ["package.json", ...files]) {
      cpSync(`packages/${name}/${file}`, `bundle/node_modules/@warpfuse/${name}/${file}`, { recursive: true });
    }
  }
  for (const entry of entryPoints().map(([name, module]) => (module === "index" ? name : `${name}/${module}`))) {
    for (const extension of ["js", "d.ts"]) {
      writeFileSync(`bundle/${entry}.${extension}`, `export * from "@warpfuse/${entry}";\n`);
    }
  }
  writeFileSync("bundle/warpfuse.js", '#!/usr/bin/env node\nimport "@warpfuse/cli/main";\n', { mode: 0o755 });
}
