// What to tell someone who gives a model in a form that we do not read.
import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { WarpfuseError } from "@warpfuse/core";
import { show } from "@warpfuse/core/kit";
import type { FileSource } from "./FileSource.ts";

export const NOT_GGUF =
  "GGUF files are not supported; give the folder or Hub id of the safetensors release that this one was made from, " +
  "which `quantize` can shrink as it loads";

/** Ollama keeps such files with no ending. */
export async function isGguf(path: string): Promise<boolean> {
  return (
    /\.gguf$/i.test(path) || (statSync(path).isFile() && (await text(createReadStream(path, { end: 3 }))) === "GGUF")
  );
}

const hasSafetensors = (names: readonly string[]): boolean => names.some((it) => it.endsWith(".safetensors"));

/** For a model whose files are `names`, if its only weights are in GGUF. */
export function ggufAdvice(names: readonly string[]): string | undefined {
  const [first, ...others] = names.filter((it) => /\.gguf$/i.test(it));
  if (!first || hasSafetensors(names)) return undefined;
  return `it holds ${show(first)}${others.length > 0 ? ` and ${others.length} more` : ""}, but ${NOT_GGUF}`;
}

function otherAdvice(names: readonly string[]): string | undefined {
  if (names.includes("adapter_config.json")) {
    return "it is a PEFT adapter, so merge it into its base model with merge_and_unload, and save that";
  }
  if (hasSafetensors(names) || !names.some((it) => /\.(bin|pth?)$/.test(it))) return undefined;
  return "PyTorch .bin files are never opened, so convert with save_pretrained";
}

function kindAdvice(names: readonly string[], lacked: string): string | undefined {
  if (lacked === "config.json" && names.includes("model_index.json")) {
    return "it is an image pipeline, for loadPipeline or `warpfuse image`";
  }
  if (lacked !== "model_index.json" || !names.includes("config.json")) return undefined;
  return "it is one model, not a pipeline; a language model is for loadModel or `warpfuse generate`";
}

/** The error for a model without the file `what`. */
export async function lacking(source: FileSource, what: string, usualAdvice?: string): Promise<WarpfuseError> {
  const names = await source.list();
  const advice = ggufAdvice(names) ?? kindAdvice(names, what) ?? otherAdvice(names) ?? usualAdvice;
  return new WarpfuseError("ERR_FILE", `the model has no ${what}${advice ? `; ${advice}` : ""}`);
}
