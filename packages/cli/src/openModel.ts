import { device as deviceNamed } from "@warpfuse/core";
import type * as Llm from "@warpfuse/llm";
import { expectInstalled } from "./installedKernels.ts";
import { loadProgress } from "./loadProgress.ts";
import type { LoadFlags } from "./modelFlags.ts";
import { progress } from "./output.ts";

type LoadOptions = NonNullable<Parameters<typeof Llm.loadModel>[1]>;

/** Loads a model, with progress on stderr. */
export async function openModel(
  name: string,
  flags: LoadFlags,
  more: LoadOptions = { maxRequests: 1 },
): Promise<Llm.LanguageModel> {
  expectInstalled("language models", "llm");
  const { loadModel } = await import("@warpfuse/llm");
  using _status = progress(`Opening ${name}`);
  return await loadModel(name, {
    device: flags.device === undefined ? undefined : deviceNamed(flags.device),
    quantize: flags.quantize as LoadOptions["quantize"],
    drafts: flags.drafts,
    maxContext: flags.maxContext,
    ...more,
    onProgress: loadProgress(),
  });
}
