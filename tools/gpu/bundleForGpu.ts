import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { currentCommit, packageNames, readJson, run } from "../shell.ts";

const BUNDLE = ".gpu";
/** Names the commit that was built, because the GPU host has no history. */
export const COMMIT_FILE = `${BUNDLE}/commit`;

/** What the tests load, and what the packages do: the root lists that for the git install. */
const ROOTS = ["vitest", "fast-check", ...Object.keys(readJson<{ dependencies: object }>("package.json").dependencies)];

/** The links to the libraries that one package's tests load. The server's clients stay behind, as its tests do. */
function testLibraries(): string[] {
  return packageNames()
    .filter((name) => name !== "server")
    .flatMap((name) => {
      const { devDependencies = {} } = readJson<{ devDependencies?: object }>(`packages/${name}/package.json`);
      const libraries = Object.keys(devDependencies).filter((it) => !it.startsWith("@warpfuse/"));
      return libraries.map((it) => `packages/${name}/node_modules/${it}`);
    });
}

/** Optional parts of vite that only handle style sheets. */
const UNUSED = /^lightningcss/;

/** `tokenizers` holds its addon for every platform. The host loads tokenizers.linux-x64-gnu.node. */
const OTHER_ADDONS = ["android*", "darwin*", "win32*", "linux-arm*", "*-musl"].map((it) => `tokenizers.${it}.node`);

/** Files of the dependencies that Node never loads. */
const UNREAD = ["*.map", "*.d.ts", "*.d.mts", "*.d.cts", ...OTHER_ADDONS].map((pattern) => `--exclude=${pattern}`);

/** pnpm's folders for these libraries and all that they depend on. */
function dependencyFolders(): string[] {
  const storeFolderOf = (link: string): string => realpathSync(link).replace(/(\.pnpm\/[^/]+)\/.*/, "$1");
  const folders = new Set([...ROOTS.map((name) => `node_modules/${name}`), ...testLibraries()].map(storeFolderOf));
  for (const folder of folders) {
    for (const name of readdirSync(join(folder, "node_modules")).filter(
      (it) => !it.startsWith(".") && !UNUSED.test(it),
    )) {
      const path = join(folder, "node_modules", name);
      const links = name.startsWith("@") ? readdirSync(path).map((inner) => join(path, inner)) : [path];
      for (const link of links) folders.add(storeFolderOf(link));
    }
  }
  return [...folders].map((folder) => relative(".", folder));
}

function archive(name: string, paths: string[]): void {
  run("tar", [
    "--create",
    `--file=${BUNDLE}/${name}`,
    "-I",
    `xz -T0 --block-size=32MiB --x86 --lzma2=preset=6`,
    ...paths,
  ]);
}

/** Node and the dependencies take a minute to compress, so the archive is kept until they change. */
function archiveRuntime(): void {
  const folders = dependencyFolders();
  const hash = createHash("sha256").update(process.version + folders.join());
  const name = `runtime-${hash.digest("hex").slice(0, 12)}.tar.xz`;
  if (existsSync(join(BUNDLE, name))) return;
  for (const old of readdirSync(BUNDLE).filter((it) => it.startsWith("runtime-"))) rmSync(join(BUNDLE, old));
  const node = join(BUNDLE, "bin", basename(process.execPath));
  mkdirSync(dirname(node), { recursive: true });
  cpSync(process.execPath, node);
  run("strip", [node]);
  archive(name, [...UNREAD, node, ...folders, ...ROOTS.map((root) => `node_modules/${root}`)]);
  rmSync(dirname(node), { recursive: true });
}

/** Writes .gpu/: with a copy of the checkout, all that a GPU host without Node or a network needs. */
export function bundleForGpu(): void {
  mkdirSync(BUNDLE, { recursive: true });
  archiveRuntime();
  writeFileSync(COMMIT_FILE, `${currentCommit()}\n`);
  const built = packageNames().flatMap((name) => ["dist", "lib", "node_modules"].map((it) => `packages/${name}/${it}`));
  archive("packages.tar.xz", [...built, "examples/node_modules", "tools/peers/lib"].filter(existsSync));

  const bytes = readdirSync(BUNDLE).reduce((sum, name) => sum + statSync(join(BUNDLE, name)).size, 0);
  console.log(`${BUNDLE}/ holds ${(bytes / 2 ** 20).toFixed(1)} MiB. On the GPU host: tools/gpu/run PACKAGE...`);
}
