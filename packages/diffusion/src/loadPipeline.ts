import { existsSync, realpathSync } from "node:fs";
import { basename } from "node:path";
import { Device, device as deviceNamed, listTensors } from "@warpfuse/core";
import {
  attributed,
  expectArguments,
  expectKeys,
  formatError,
  isHopper,
  type JsonObject,
  listed,
  oneOf,
  show,
  targetOf,
  warn,
} from "@warpfuse/core/kit";
import { openPipelineFolder } from "@warpfuse/hub";
import { fileWeights } from "@warpfuse/layers";
import { fluxEncoder } from "./encoders/fluxEncoder.ts";
import { longCatEncoder } from "./encoders/longCatEncoder.ts";
import type { PromptEncoder } from "./encoders/PromptEncoder.ts";
import { loadModels } from "./models/loadModels.ts";
import { readTransformerConfig } from "./models/transformerConfig.ts";
import { readVaeConfig } from "./models/vaeConfig.ts";
import { checkRequest, defaultsOf, type ImageRequest, readSource } from "./pipeline/ImageRequest.ts";
import { Pipeline } from "./pipeline/Pipeline.ts";
import type { Kind } from "./pipeline/positions.ts";
import { readSchedule } from "./pipeline/schedule.ts";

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
  /** Only checked: what the model could not take is then refused before any weights are fetched. */
  readonly firstRequest?: ImageRequest;
  /** Told of downloads and loads, also of those that the first prompt brings. */
  readonly onProgress?: (progress: PipelineProgress) => void;
  readonly signal?: AbortSignal;
}

const KINDS = new Map<unknown, Kind>([
  ["FluxPipeline", "flux"],
  ["LongCatImagePipeline", "longcat"],
  ["LongCatImageEditPipeline", "longcat-edit"],
]);

function kindOf({ _class_name: name }: JsonObject): Kind {
  const kind = KINDS.get(name);
  if (kind) return kind;
  throw formatError(
    `model_index.json names the pipeline ${show(name)}; expected ${listed([...KINDS.keys()] as string[])}`,
  );
}

/** A folder in the Hub's cache is named by its commit, below the model's name. */
const nameOf = (path: string): string => basename(path.replace(/\/snapshots\/\w+$/, ""));

/** Loads Flux or LongCat from a folder that diffusers saved, or by its id on the Hugging Face Hub. */
export async function loadPipeline(model: string, options: LoadPipelineOptions = {}): Promise<Pipeline> {
  expectArguments("loadPipeline", arguments, 2);
  try {
    expectKeys("options", options as unknown, [
      "device",
      "quantize",
      "attention",
      "transformer",
      "firstRequest",
      "onProgress",
      "signal",
    ]);
    const { transformer, firstRequest, onProgress, signal } = options;
    const quantize = oneOf(undefined, "int8", "fp8")(options.quantize, "quantize");
    const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
    const attention = oneOf(undefined, "fp8")(options.attention, "attention");
    if (attention && !isHopper(targetOf(device)))
      warn(`attention: "fp8" needs Hopper's programs, so ${device.info.name} computes it in BF16.`);
    const folder = await openPipelineFolder(model, { onProgress, signal });
    // The encoders are opened later, perhaps from another working folder.
    const place = existsSync(model) ? realpathSync(model) : model;
    const kind = kindOf(folder.index);
    const config = readTransformerConfig(await folder.config("transformer"));
    if (!kind.startsWith(config.family))
      throw formatError(`the pipeline is ${kind}'s, but the transformer ${config.family}'s`);
    const [schedule, vaeConfig] = [
      readSchedule(await folder.config("scheduler")),
      readVaeConfig(await folder.config("vae")),
    ];
    const defaults = defaultsOf(
      config,
      [transformer ?? "", place].some((it) => /turbo/i.test(nameOf(it))),
    );
    if (firstRequest !== undefined) {
      checkRequest(firstRequest, kind, config, defaults);
      await readSource(firstRequest);
    }
    const source = fileWeights(
      await (transformer === undefined ? folder.weights("transformer") : listTensors(transformer)),
    );
    const vae = { config: vaeConfig, source: fileWeights(await folder.weights("vae")) };
    const onLoad = (done: number, total: number): void => onProgress?.({ phase: "load", done, total });
    const models = await loadModels({ config, source }, vae, {
      device,
      quantize,
      attention,
      onProgress: onLoad,
      signal,
    });

    async function openEncoder(ofRequest: AbortSignal | undefined): Promise<PromptEncoder> {
      const own = await openPipelineFolder(place, { onProgress, signal: ofRequest });
      const files = { ...own, source: async (part: string) => fileWeights(await own.weights(part)) };
      return kind === "flux" ? fluxEncoder(files, config) : longCatEncoder(files, config, kind === "longcat-edit");
    }
    return new Pipeline({ device, kind, defaults, schedule, models, openEncoder, onLoad });
  } catch (error) {
    throw attributed("loadPipeline", error);
  }
}
