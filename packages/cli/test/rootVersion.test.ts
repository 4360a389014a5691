import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { rootVersion } from "../../../tools/release/rootVersion.ts";

test("the root package takes the highest of its packages' versions", () => {
  const root = temporaryFolder();
  for (const [name, version] of Object.entries({ a: "0.9.1", b: "0.10.0", c: "0.1.0" })) {
    mkdirSync(join(root, "packages", name), { recursive: true });
    writeFileSync(join(root, "packages", name, "package.json"), JSON.stringify({ version }));
  }
  expect(rootVersion(root)).toBe("0.10.0");
});
