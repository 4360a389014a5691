import type { LoadPipelineOptions, Pipeline } from "@warpfuse/diffusion";
import { expectInstalled } from "./installedKernels.ts";
import { loadProgress } from "./loadProgress.ts";
import { progress } from "./output.ts";

/** The flags of every command that loads an image model. */
export type PipelineFlags = Pick<LoadPipelineOptions, "attention" | "transformer" | "mergeLoras"> & {
  readonly device?: string;
  readonly quantize?: string;
};

/** Loads an image model, with progress on stderr. */
export async function openPipeline(
  name: string,
  flags: PipelineFlags,
  more: LoadPipelineOptions = {},
): Promise<Pipeline> {
  const { device, attention, transformer, mergeLoras } = flags;
  const quantize = flags.quantize as LoadPipelineOptions["quantize"];
  expectInstalled("pictures", "diffusion");
  const { loadPipeline } = await import("@warpfuse/diffusion");
  using _status = progress(`Opening ${name}`);
  return await loadPipeline(name, {
    device,
    quantize,
    attention,
    transformer,
    mergeLoras,
    onProgress: loadProgress(),
    ...more,
  });
}
