import assert from "node:assert/strict";
import { packageNames, readJson } from "../shell.ts";

interface Manifest {
  readonly version: string;
  readonly dependencies?: Readonly<Record<string, string>>;
  readonly peerDependencies?: Readonly<Record<string, string>>;
}

/** The packages share private interfaces. So they have one version, and each is packed to accept only that of the others. */
export function checkVersions(): void {
  const release = readJson<Manifest>("package.json").version;
  for (const name of packageNames()) {
    const { version, dependencies = {}, peerDependencies = {} } = readJson<Manifest>(`packages/${name}/package.json`);
    const needs = Object.entries({ ...dependencies, ...peerDependencies }).filter(([it]) =>
      it.startsWith("@warpfuse/"),
    );
    assert.equal(version, release, `${name} must have the root package's version`);
    assert(name === "core" || "@warpfuse/core" in peerDependencies, `${name} must have core as a peer`);
    for (const [needed, range] of needs)
      assert(
        range === "workspace:*" && !(needed in dependencies),
        `${name} must have ${needed} as a peer, at workspace:*`,
      );
  }
}
