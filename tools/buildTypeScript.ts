// Compiles the package in the working folder into its dist/. Each `#NAME` among its `imports` is a private package,
// whose build is copied to dist/NAME, so that the tarball needs nothing but core.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync } from "node:fs";

const { imports = {} }: { imports?: object } = JSON.parse(readFileSync("package.json", "utf8"));
rmSync("dist", { recursive: true, force: true });
for (const name of Object.keys(imports).map((it) => it.slice(1))) {
  cpSync(`node_modules/@warpfuse/${name}/dist`, `dist/${name}`, { recursive: true });
}
execFileSync("tsc", { stdio: "inherit" });
