// Runs each kernel's README from its tarball and core's alone, outside the checkout, and expects the tuned path.
// Usage: checkTarballs.ts PACKAGE...
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { examplesOf, expectPrinted } from "../install/examples.ts";

for (const name of process.argv.slice(2)) {
  const project = mkdtempSync(join(tmpdir(), "warpfuse-"));
  // The host has no npm, and the tarballs have no install scripts.
  for (const it of ["core", name]) {
    const folder = join(project, "node_modules/@warpfuse", it);
    mkdirSync(folder, { recursive: true });
    execFileSync("tar", ["--extract", `--file=tarballs/warpfuse-${it}.tgz`, "--strip-components=1", "-C", folder]);
  }
  const page = `packages/${name}/README.md`;
  let log = "";
  for (const example of examplesOf(page)) {
    const options = { cwd: project, env: { ...process.env, WARPFUSE_LOG: "1" }, encoding: "utf8" } as const;
    const onGpu = example.replace('device("cpu")', 'device("cuda")');
    const { status, stdout, stderr } = spawnSync("node", ["--input-type=module", "--eval", onGpu], options);
    assert.equal(status, 0, stderr);
    expectPrinted(page, example, stdout);
    log += stderr;
  }
  rmSync(project, { recursive: true });
  const paths = new Set([...log.matchAll(/\) -> (\w+) /g)].map(([, path]) => path));
  assert.deepEqual([...paths], ["hopper"], `${name} ran as ${[...paths]}`);
  console.log(`oracle: ${name}'s tarball runs the tuned path`);
}
