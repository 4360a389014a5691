import { readFile } from "node:fs/promises";
import { device as deviceNamed } from "@warpfuse/core";
import { isRecord, parseJson } from "@warpfuse/core/kit";
import type * as Llm from "@warpfuse/llm";
import { expectInstalled, UsageError } from "./installedKernels.ts";
import { loadProgress } from "./loadProgress.ts";
import type { LoadFlags } from "./modelFlags.ts";
import { progress } from "./output.ts";

type LoadOptions = NonNullable<Parameters<typeof Llm.loadModel>[1]>;

async function templateOptions({ chatTemplate, chatTemplateKwargs = "{}" }: LoadFlags): Promise<LoadOptions> {
  const templateVariables = parseJson(Buffer.from(chatTemplateKwargs), "--chat-template-kwargs");
  if (!isRecord(templateVariables)) throw new UsageError("--chat-template-kwargs must be a JSON object");
  if (chatTemplate === undefined) return { templateVariables };
  try {
    return {
      templateVariables,
      chatTemplate: new TextDecoder("utf-8", { fatal: true }).decode(await readFile(chatTemplate)),
    };
  } catch (error) {
    throw new UsageError(`--chat-template cannot be read: ${(error as Error).message}`);
  }
}

function visionOption({ vision, maxPictures, maxPictureTokens: maxTokens }: LoadFlags): LoadOptions["vision"] {
  if ((maxPictures ?? maxTokens) === undefined) return vision;
  if (vision === false) throw new UsageError("--no-vision takes no limits on pictures");
  return { maxPictures, maxTokens };
}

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
    kvCache: flags.kvCache,
    state: flags.state,
    drafts: flags.drafts,
    maxContext: flags.maxContext,
    vision: visionOption(flags),
    ...(await templateOptions(flags)),
    ...more,
    onProgress: loadProgress(),
  });
}
