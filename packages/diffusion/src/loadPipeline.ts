import { join } from "node:path";
import { Device, device as deviceNamed, listTensors } from "@warpfuse/core";
import {
  attributed,
  expectArguments,
  expectKeys,
  formatError,
  isRecord,
  listed,
  oneOf,
  readJsonFile,
  show,
  unexpected,
} from "@warpfuse/core/kit";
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
  /** A single file in Black Forest Labs' or ComfyUI's naming, in place of the folder's weights. */
  readonly transformer?: string;
  readonly signal?: AbortSignal;
}

const KINDS = new Map<unknown, Kind>([
  ["FluxPipeline", "flux"],
  ["LongCatImagePipeline", "longcat"],
  ["LongCatImageEditPipeline", "longcat-edit"],
]);

function kindOf(index: unknown): Kind {
  const name = isRecord(index) ? index._class_name : undefined;
  const kind = KINDS.get(name);
  if (kind) return kind;
  throw formatError(
    `model_index.json names the pipeline ${show(name)}; expected ${listed([...KINDS.keys()] as string[])}`,
  );
}

/** Loads Flux or LongCat from a folder that diffusers saved. */
export async function loadPipeline(folder: string, options: LoadPipelineOptions = {}): Promise<Pipeline> {
  expectArguments("loadPipeline", arguments, 2);
  try {
    expectKeys("options", options as unknown, ["device", "quantize", "transformer", "signal"]);
    if (typeof folder !== "string") throw unexpected("folder", "a path", folder);
    const { transformer = join(folder, "transformer"), signal } = options;
    const quantize = oneOf(undefined, "int8", "fp8")(options.quantize, "quantize");
    const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
    const read = (path: string): Promise<unknown> => readJsonFile(join(folder, path));
    const kind = kindOf(await read("model_index.json"));
    const config = readTransformerConfig(await read("transformer/config.json"));
    if (!kind.startsWith(config.family))
      throw formatError(`the pipeline is ${kind}'s, but the transformer ${config.family}'s`);
    const schedule = readSchedule(await read("scheduler/scheduler_config.json"));
    const vae = {
      config: readVaeConfig(await read("vae/config.json")),
      source: fileWeights(await listTensors(join(folder, "vae"))),
    };
    const source = fileWeights(await listTensors(transformer));
    return new Pipeline(
      device,
      kind,
      schedule,
      await loadModels({ config, source }, vae, { device, quantize, signal }),
    );
  } catch (error) {
    throw attributed("loadPipeline", error);
  }
}
