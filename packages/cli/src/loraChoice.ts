import { existsSync } from "node:fs";
import type { LoraChoice } from "@warpfuse/diffusion";
import { InvalidArgumentError } from "commander";

/** Reads `FILE[:STRENGTH]`. A file's own name may hold colons. */
export function loraChoice(text: string): LoraChoice {
  const [, path, ending] = text.match(/^(.+):([^:]*)$/s) ?? [];
  if (path === undefined || existsSync(text)) return { path: text };
  if (ending.trim() !== "" && Number.isFinite(Number(ending))) return { path, strength: Number(ending) };
  if (!existsSync(path)) return { path: text };
  throw new InvalidArgumentError("The strength after the colon must be a number, such as 0.8.");
}
