import { existsSync, realpathSync, statSync } from "node:fs";
import { Device, device as deviceNamed, listTensors, WarpfuseError } from "@warpfuse/core";
import { attributed, expectArguments, expectKeys, isHopper, oneOf, targetOf, warn } from "@warpfuse/core/kit";
import { openPipelineFolder } from "@warpfuse/hub";
import { fileWeights } from "@warpfuse/layers";
import type { PromptEncoder } from "./encoders/PromptEncoder.ts";
import { familyOf } from "./families/familyOf.ts";
import { loraTargets } from "./lora/loraTargets.ts";
import { loadNetworks } from "./models/loadNetworks.ts";
import { namesOf } from "./namesOf.ts";
import type { ImageRequest } from "./pipeline/ImageRequest.ts";
import { openRequest } from "./pipeline/openRequest.ts";
import { Pipeline } from "./pipeline/Pipeline.ts";

export interface PipelineProgress {
  readonly phase: "download" | "load";
  /** In bytes. */
  readonly done: number;
  readonly total: number;
}

export interface LoadPipelineOptions {
  /** Default: `device()`. */
  readonly device?: Device | string;
  /** Quantises the blocks' linear layers. Embedders, modulation and the final layer stay float. */
  readonly quantize?: "int8" | "fp8";
  /** Attention in 8 bits, on Hopper. */
  readonly attention?: "fp8";
  /** A single file in Black Forest Labs' or ComfyUI's naming, in place of the folder's weights. */
  readonly transformer?: string;
  /**
   * Whether a request's LoRAs are merged into a copy of the blocks' weights, which costs memory and no time in a step.
   * Otherwise they run beside the layers. Default: true on a GPU that is large enough for the copy.
   */
  readonly mergeLoras?: boolean;
  /** Only checked: what the model could not take is then refused before any weights are fetched. */
  readonly firstRequest?: ImageRequest;
  /** Told of downloads and loads, also of those that the first prompt brings. */
  readonly onProgress?: (progress: PipelineProgress) => void;
  readonly signal?: AbortSignal;
}

/** Loads Flux, LongCat or Qwen-Image from a folder that diffusers saved, or by its id on the Hugging Face Hub. */
export async function loadPipeline(model: string, options: LoadPipelineOptions = {}): Promise<Pipeline> {
  expectArguments("loadPipeline", arguments, 2);
  try {
    expectKeys("options", options as unknown, [
      "device",
      "quantize",
      "attention",
      "transformer",
      "mergeLoras",
      "firstRequest",
      "onProgress",
      "signal",
    ]);
    const { transformer, firstRequest, onProgress, signal } = options;
    const quantize = oneOf(undefined, "int8", "fp8")(options.quantize, "quantize");
    const mergeLoras = oneOf(undefined, true, false)(options.mergeLoras, "mergeLoras");
    const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
    const attention = oneOf(undefined, "fp8")(options.attention, "attention");
    if (attention && !isHopper(targetOf(device)))
      warn(`attention: "fp8" needs Hopper's programs, so ${device.info.name} computes it in BF16.`);
    if (/\.(safetensors|gguf|sft|ckpt)$/i.test(model) && statSync(model, { throwIfNoEntry: false })?.isFile()) {
      const advice = "give the model's folder or Hub id, and a safetensors file of its transformer as `transformer`";
      throw new WarpfuseError("ERR_FILE", `${model} is a single file, without the configs; ${advice}`);
    }
    const folder = await openPipelineFolder(model, { onProgress, signal });
    // The encoders are opened later, perhaps from another working folder.
    const place = existsSync(model) ? realpathSync(model) : model;
    const family = familyOf(folder.index);
    const singleFile = transformer === undefined ? undefined : fileWeights(await listTensors(transformer));
    const described = await family.describe({
      index: folder.index,
      config: folder.config,
      names: [model, transformer ?? []].flat().flatMap(namesOf),
      singleFile: singleFile && [...singleFile.headers.keys()],
    });
    if (firstRequest !== undefined)
      await openRequest(firstRequest, described.rules, () => loraTargets(described.transformer([])));
    const source = singleFile ?? fileWeights(await folder.weights("transformer"));
    const onLoad = (done: number, total: number): void => onProgress?.({ phase: "load", done, total });
    const networks = await loadNetworks(
      { blueprint: described.transformer([...source.headers.keys()]), source },
      { blueprint: described.vae, source: fileWeights(await folder.weights("vae")) },
      { device, quantize, attention, onProgress: onLoad, signal },
    );

    async function openEncoder(ofRequest: AbortSignal | undefined): Promise<PromptEncoder> {
      const own = await openPipelineFolder(place, { onProgress, signal: ofRequest });
      return described.openEncoder({ ...own, source: async (part) => fileWeights(await own.weights(part)) });
    }
    const metadata = {
      model: existsSync(model) ? namesOf(model)[0] : model,
      transformer: transformer && namesOf(transformer)[0],
      quantize,
      attention,
    };
    return new Pipeline({ device, model: described, networks, metadata, mergeLoras, openEncoder, onLoad });
  } catch (error) {
    throw attributed("loadPipeline", error);
  }
}
