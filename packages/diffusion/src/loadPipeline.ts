import { Device, device as deviceNamed, listTensors } from "@warpfuse/core";
import {
  attributed,
  expectArguments,
  expectKeys,
  formatError,
  isHopper,
  listed,
  oneOf,
  show,
  warn,
} from "@warpfuse/core/kit";
import { type DownloadProgress, openPipelineFolder } from "@warpfuse/hub";
import { fileWeights } from "@warpfuse/layers";
import { loadModels } from "./models/loadModels.ts";
import { readTransformerConfig } from "./models/transformerConfig.ts";
import { readVaeConfig } from "./models/vaeConfig.ts";
import { Pipeline } from "./pipeline/Pipeline.ts";
import type { Kind } from "./pipeline/positions.ts";
import { readSchedule } from "./pipeline/schedule.ts";

export interface LoadPipelineOptions {
  /** Default: `device()`. */
  readonly device?: Device | string;
  /** Quantises the blocks' linear layers. Embedders, modulation and the final layer stay float. */
  readonly quantize?: "int8" | "fp8";
  /** Attention in 8 bits, on Hopper. */
  readonly attention?: "fp8";
  /** A single file in Black Forest Labs' or ComfyUI's naming, in place of the folder's weights. */
  readonly transformer?: string;
  /** Told of downloads. */
  readonly onProgress?: (progress: DownloadProgress) => void;
  readonly signal?: AbortSignal;
}

const KINDS = new Map<unknown, Kind>([
  ["FluxPipeline", "flux"],
  ["LongCatImagePipeline", "longcat"],
  ["LongCatImageEditPipeline", "longcat-edit"],
]);

function kindOf({ _class_name: name }: Readonly<Record<string, unknown>>): Kind {
  const kind = KINDS.get(name);
  if (kind) return kind;
  throw formatError(
    `model_index.json names the pipeline ${show(name)}; expected ${listed([...KINDS.keys()] as string[])}`,
  );
}

/** Loads Flux or LongCat from a folder that diffusers saved, or by its id on the Hugging Face Hub. */
export async function loadPipeline(model: string, options: LoadPipelineOptions = {}): Promise<Pipeline> {
  expectArguments("loadPipeline", arguments, 2);
  try {
    expectKeys("options", options as unknown, [
      "device",
      "quantize",
      "attention",
      "transformer",
      "onProgress",
      "signal",
    ]);
    const { transformer, onProgress, signal } = options;
    const quantize = oneOf(undefined, "int8", "fp8")(options.quantize, "quantize");
    const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
    const attention = oneOf(undefined, "fp8")(options.attention, "attention");
    if (attention && !isHopper(device.info))
      warn(`attention: "fp8" needs a Hopper GPU, so ${device.info.name} computes it in BF16.`);
    const folder = await openPipelineFolder(model, { onProgress, signal });
    const kind = kindOf(folder.index);
    const config = readTransformerConfig(await folder.config("transformer"));
    if (!kind.startsWith(config.family))
      throw formatError(`the pipeline is ${kind}'s, but the transformer ${config.family}'s`);
    const [schedule, vaeConfig] = [
      readSchedule(await folder.config("scheduler")),
      readVaeConfig(await folder.config("vae")),
    ];
    const source = fileWeights(
      await (transformer === undefined ? folder.weights("transformer") : listTensors(transformer)),
    );
    const vae = { config: vaeConfig, source: fileWeights(await folder.weights("vae")) };
    return new Pipeline(
      device,
      kind,
      schedule,
      await loadModels({ config, source }, vae, { device, quantize, attention, signal }),
    );
  } catch (error) {
    throw attributed("loadPipeline", error);
  }
}
