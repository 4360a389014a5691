import { delimiter, resolve } from "node:path";

/** Without the workspace's own Node, so that `node` is the one the user has. */
export function userEnvironment(): NodeJS.ProcessEnv {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return { ...process.env, PATH: folders.filter((it) => !it.startsWith(resolve("node_modules"))).join(delimiter) };
}
