import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { expectPath } from "@warpfuse/core/kit";

/** Endings that every model has, and so name none: a commit in the Hub's cache, and diffusers' own layout. */
const ANONYMOUS = /(\/snapshots\/\w+)?(\/transformer(\/diffusion_pytorch_model[^/]*)?)?$/;

/** The names that a Hub id, a folder or a file goes by: as it was given, and after each link on the way to it. */
export function namesOf(given: string | URL): string[] {
  const model = expectPath(given);
  if (!existsSync(model)) return [basename(model)];
  const real = realpathSync(model);
  // Only the shell knows by which link it entered the working folder.
  const typed = resolve(process.env.PWD ?? "", model);
  const paths = [existsSync(typed) && realpathSync(typed) === real ? typed : resolve(model)];
  for (const path of paths) {
    if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) break;
    const target = resolve(realpathSync(dirname(path)), readlinkSync(path));
    if (!paths.includes(target)) paths.push(target);
  }
  return [...paths, real].map((it) => basename(it.replace(ANONYMOUS, "")));
}
