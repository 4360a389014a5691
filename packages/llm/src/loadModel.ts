import { Device, device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  expectArguments,
  expectCallback,
  expectInteger,
  expectKeys,
  expectSignal,
  oneOf,
  parseWith,
  unexpected,
} from "@warpfuse/core/kit";
import { type DownloadProgress, openModelFolder } from "@warpfuse/hub";
import { fileWeights, roomOn } from "@warpfuse/layers";
import { BatchingEngine } from "./engine/BatchingEngine.ts";
import type { CapacityOptions } from "./engine/fitCapacity.ts";
import { loadRunner } from "./engine/loadRunner.ts";
import { expectRoomFor } from "./engine/sizeModel.ts";
import { LanguageModel } from "./LanguageModel.ts";
import { MOST_DRAFTS } from "./models/Drafting.ts";
import { readConfig } from "./models/readConfig.ts";
import { type RankGroup, shardOf } from "./models/shard.ts";
import { findVision } from "./pictures/readVision.ts";
import { readVisionOptions, type VisionOptions } from "./pictures/VisionOptions.ts";
import { readChat, TEMPLATE_OPTIONS } from "./text/readChat.ts";
import { readDefaults } from "./text/readDefaults.ts";

/** A download also tells its files and speed. */
export interface LoadProgress extends Partial<Pick<DownloadProgress, "files" | "bytesPerSecond">> {
  readonly phase: "download" | "load";
  /** Bytes of the checkpoint. */
  readonly done: number;
  readonly total: number;
}

export interface LoadModelOptions extends CapacityOptions {
  /** Default: the communicator's, or else `device()`. */
  readonly device?: Device | string;
  /**
   * Quantises the layers' weights as they load. Embeddings and `lm_head` stay float. A quantised checkpoint takes only
   * its own format. Default: the checkpoint's.
   */
  readonly quantize?: "int8" | "fp8" | "int4";
  /** With INT8: whether ConvRot spreads outliers before rounding. Default: true. */
  readonly rotate?: boolean;
  /**
   * Fixes the draft tokens a step, from 0 to 7. They come from the checkpoint's MTP head, and without one from repeats
   * in the request's own text. Default: the engine chooses for each step.
   */
  readonly drafts?: number;
  /**
   * `false` leaves the vision tower unloaded. `true`, or limits on pictures, refuse a folder without a sound one.
   * Default: it is loaded where the folder has one, and a faulty one draws a warning.
   */
  readonly vision?: boolean | VisionOptions;
  /** Shares the model among its ranks. Rank 0 takes the requests, and the others call `follow`. */
  readonly communicator?: RankGroup;
  /** Jinja source, in place of the model's own chat template. */
  readonly chatTemplate?: string;
  /** Defaults for the template's switches, such as `enable_thinking`. A request's own come first. */
  readonly templateVariables?: Readonly<Record<string, unknown>>;
  readonly onProgress?: (progress: LoadProgress) => void;
  readonly signal?: AbortSignal;
}

const MOST_REQUESTS = 256;

function checkOptions(options: LoadModelOptions): void {
  const sizes = ["maxContext", "maxRequests", "cacheBytes", "prefixCache", "kvCache", "state"];
  const known = ["device", "quantize", "rotate", "drafts", "vision", ...sizes, "communicator", "onProgress", "signal"];
  expectKeys("options", options as unknown, [...known, ...Object.keys(TEMPLATE_OPTIONS.shape)]);
  const { quantize, rotate, drafts, maxContext, maxRequests, cacheBytes, communicator, onProgress, signal } = options;
  oneOf(undefined, "int8", "fp8", "int4")(quantize, "quantize");
  oneOf(true, false)(rotate, "rotate");
  if (rotate !== undefined && quantize !== "int8")
    throw new WarpfuseError("ERR_ARGUMENT", 'rotate needs quantize: "int8"');
  if (drafts !== undefined) expectInteger("drafts", drafts, 0, MOST_DRAFTS);
  if (maxContext !== undefined) expectInteger("maxContext", maxContext, 1);
  if (maxRequests !== undefined) expectInteger("maxRequests", maxRequests, 1, MOST_REQUESTS);
  if (cacheBytes !== undefined) expectInteger("cacheBytes", cacheBytes, 1, Number.MAX_SAFE_INTEGER);
  oneOf(true, false)(options.prefixCache, "prefixCache");
  oneOf("bfloat16", "fp8")(options.kvCache, "kvCache");
  oneOf("float32", "bfloat16")(options.state, "state");
  if (communicator !== undefined && typeof communicator?.allGather !== "function")
    throw unexpected("communicator", "one from @warpfuse/nccl", communicator);
  expectCallback("onProgress", onProgress);
  expectSignal(signal);
}

function deviceFor({ device, communicator }: LoadModelOptions): Device {
  const chosen =
    device instanceof Device ? device : (device === undefined && communicator?.device) || deviceNamed(device);
  if (!communicator || chosen === communicator.device) return chosen;
  throw new WarpfuseError("ERR_DEVICE", `device is ${chosen.id}, but the communicator is on ${communicator.device.id}`);
}

/** Loads a Qwen3.5, Qwen3, Qwen2 or Llama model from a folder, or by its id on the Hugging Face Hub. */
export async function loadModel(model: string, options: LoadModelOptions = {}): Promise<LanguageModel> {
  expectArguments("loadModel", arguments, 2);
  try {
    checkOptions(options);
    const template = parseWith(TEMPLATE_OPTIONS, options, "options");
    const { maxTokens: maxPictureTokens, ...fileLimits } = readVisionOptions(options.vision);
    const { onProgress, signal } = options;
    const device = deviceFor(options);
    const folder = await openModelFolder(model, {
      onProgress,
      signal,
      // What the config alone rules out is refused before the download.
      checkConfig(json) {
        const config = readConfig(json);
        const { storedAs } = config;
        const { quantize } = options;
        if (storedAs && quantize && quantize !== storedAs.sizedAs) {
          const advice = `leave out quantize: "${quantize}", or load the float model`;
          throw new WarpfuseError("ERR_ARGUMENT", `the checkpoint is already ${storedAs.tag.toUpperCase()}; ${advice}`);
        }
        const shard = shardOf(config, options.communicator);
        expectRoomFor({ config, shard }, roomOn(device), options);
      },
    });
    const config = readConfig(folder.config);
    // Bad defaults are refused before the weights are downloaded or read.
    readDefaults(folder);
    const tokenizer = await folder.tokenizer();
    // So is a template that does not work.
    if (template.chatTemplate)
      tokenizer.encodeChat(readChat({ messages: [{ role: "user", content: "?" }] }, [], template).chat);
    const source = fileWeights(await folder.weights());
    const { vision, blindness } = await findVision(folder, config, source, options.vision);
    const runner = await loadRunner(config, source, {
      ...options,
      vision,
      maxPictureTokens,
      device,
      onProgress: (done, total) => onProgress?.({ phase: "load", done, total }),
    });
    const engine = new BatchingEngine(runner);
    try {
      signal?.throwIfAborted();
      return new LanguageModel({ engine, tokenizer, folder, template, fileLimits, blindness });
    } catch (error) {
      engine.dispose();
      throw error;
    }
  } catch (error) {
    throw attributed("loadModel", error);
  }
}
