// turbo replays a package's last test run unless one of its inputs has changed.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, matchesGlob, relative } from "node:path";
import { expect, test } from "vitest";

const ROOT = join(import.meta.dirname, "../../..");

function inputsOf(folder) {
  const path = join(ROOT, folder, "turbo.json");
  const inputs = existsSync(path) ? (JSON.parse(readFileSync(path, "utf8")).tasks.test?.inputs ?? []) : [];
  return inputs.map((it) => it.replace("$TURBO_ROOT$/", ""));
}

/** The files and folders beyond its package that a package's tests name. What is built or installed counts anyway. */
function readBy(name) {
  const folder = join(ROOT, "packages", name, "test");
  const files = existsSync(folder) ? readdirSync(folder, { recursive: true }).filter((it) => /\.[jt]s$/.test(it)) : [];
  return files
    .map((it) => join(folder, it))
    .flatMap((file) =>
      [...readFileSync(file, "utf8").matchAll(/["`](\.\.\/[./]*\w[\w./-]*)/g)].map(([, it]) => join(dirname(file), it)),
    )
    .filter((it) => existsSync(it))
    .map((it) => relative(ROOT, it))
    .filter((it) => !it.startsWith(`packages/${name}/`) && !/^(node_modules|packages\/[^/]+\/(dist|lib))\b/.test(it));
}

test.each(readdirSync(join(ROOT, "packages")))("all that the tests of %s read is among their inputs", (name) => {
  const globs = [...inputsOf("."), ...inputsOf(`packages/${name}`)];
  const isInput = (path) => globs.some((glob) => matchesGlob(path, glob) || matchesGlob(join(path, "any.js"), glob));
  expect(readBy(name).filter((it) => !isInput(it))).toEqual([]);
});

test("the paths that tests name are found", () => {
  expect(readBy("server")).toContain("packages/llm/test/fixtures/qwen-chat");
});
