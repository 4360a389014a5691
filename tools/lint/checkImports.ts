import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { trackedFiles } from "../shell.ts";

/** Files that import one another in a circle, the first of them again at the end. */
export function findCircle(imports: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const cleared = new Set<string>();
  function follow(path: readonly string[], file: string): string[] | undefined {
    if (path.includes(file)) return [...path.slice(path.indexOf(file)), file];
    for (const next of cleared.has(file) ? [] : (imports.get(file) ?? [])) {
      const circle = follow([...path, file], next);
      if (circle) return circle;
    }
    cleared.add(file);
  }
  return [...imports.keys()].map((file) => follow([], file)).find(Boolean);
}

/** Imports of types count too: they make a reader hold both files in mind. */
export function checkImports(): void {
  const importsOf = (file: string): string[] =>
    [...readFileSync(file, "utf8").matchAll(/ from "(\.[^"]+)";/g)].map(([, path]) => join(dirname(file), path));
  const circle = findCircle(new Map(trackedFiles("packages/*/src/*.ts").map((file) => [file, importsOf(file)])));
  if (circle) throw new Error(`These imports form a circle:\n${circle.join("\n")}`);
}
