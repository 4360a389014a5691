import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

test("the model's types take the openai package's, and refuse a request without exactly one prompt", () => {
  const flags = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node".split(
    " ",
  );
  const { stdout, status } = spawnSync(pathOf("../../../node_modules/.bin/tsc"), [
    ...flags,
    pathOf("types/requests.ts"),
  ]);
  expect([String(stdout), status]).toEqual(["", 0]);
}, 60_000);
