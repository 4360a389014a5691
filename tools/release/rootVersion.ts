import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Changesets knows only the workspace's packages. The root bundles them, and takes the highest of their versions. */
export function rootVersion(root: string): string {
  const manifests = readdirSync(join(root, "packages")).map((name) => join(root, "packages", name, "package.json"));
  const versions: string[] = manifests.map((path) => JSON.parse(readFileSync(path, "utf8")).version);
  return versions.sort(new Intl.Collator("en", { numeric: true }).compare)[versions.length - 1];
}
