import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { listed, show } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { fileError } from "./InputFile.ts";

/** The ending of a shard's name. Its index has the same stem. */
export const SHARD_ENDING = /-\d+-of-\d+\.safetensors$/i;

/** What transformers and diffusers look for, in their order. */
const USUAL_NAMES = ["model", "diffusion_pytorch_model"].flatMap((stem) => [
  `${stem}.safetensors`,
  `${stem}.safetensors.index.json`,
]);

function some(names: readonly string[]): string {
  return listed([...names.slice(0, 5).map(show), ...(names.length > 5 ? [`${names.length - 5} more`] : [])], "and");
}

function whyNone(names: readonly string[], folders: readonly string[]): string {
  const shard = names.find((name) => SHARD_ENDING.test(name));
  if (shard) return `holds shards such as ${show(shard)}, but not their index`;
  const other = names.find((name) => /\.(gguf|bin|pth?|ckpt)$/i.test(name));
  if (other) return `holds no safetensors file; GGUF and PyTorch files such as ${show(other)} are not supported`;
  const hint = folders.length > 0 ? `; give one of its folders, which are ${some(folders)}` : "";
  return `holds no safetensors file${hint}`;
}

/** The file that stands for a model's folder: its index, or its one safetensors file. Any other path is itself. */
export async function weightsFileOf(path: string): Promise<string> {
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return path;
  const all = await readdir(path, { withFileTypes: true }).catch((error) => Promise.reject(fileError(path, error)));
  // macOS leaves a hidden "._NAME" beside each file that it copies.
  const shown = all.filter(({ name }) => !name.startsWith("."));
  const [names, folders] = [false, true].map((isFolder) =>
    shown.filter((it) => it.isDirectory() === isFolder).map(({ name }) => name),
  );
  const usual = USUAL_NAMES.flatMap((it) => names.filter((name) => name.toLowerCase() === it)).slice(0, 1);
  const indexes = names.filter((name) => /\.safetensors\.index(\.\w+)?\.json$/i.test(name));
  const singles = names.filter((name) => /\.safetensors$/i.test(name));
  const isSharded = singles.some((name) => SHARD_ENDING.test(name));
  const choices = [usual, indexes, isSharded ? [] : singles].find((it) => it.length > 0) ?? [];
  if (choices.length === 1) return join(path, choices[0]);
  const problem = choices.length > 1 ? `holds ${some(choices)}; give one of them` : whyNone(names, folders);
  throw new WarpfuseError("ERR_FILE", `${path}: the folder ${problem}`);
}
