import { Device, device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import { attributed, expectArguments, expectInteger, expectKeys, oneOf, unexpected } from "@warpfuse/core/kit";
import { openModelFolder } from "@warpfuse/hub";
import { fileWeights, loadedBytes } from "@warpfuse/layers";
import { fitContext } from "./engine/fitContext.ts";
import { loadRunner } from "./engine/loadRunner.ts";
import { SerialEngine } from "./engine/SerialEngine.ts";
import { LanguageModel } from "./LanguageModel.ts";
import { readConfig } from "./models/readConfig.ts";
import { weightTable } from "./models/weightTable.ts";
import { readDefaults } from "./text/readDefaults.ts";

export interface LoadProgress {
  readonly phase: "download" | "load";
  /** Bytes of the checkpoint. */
  readonly done: number;
  readonly total: number;
}

export interface LoadModelOptions {
  /** Default: `device()`. */
  readonly device?: Device | string;
  /**
   * Quantises the layers' weights as they load. Embeddings and `lm_head` stay float. A quantised checkpoint takes only
   * its own format. Default: the checkpoint's.
   */
  readonly quantize?: "int8" | "fp8";
  /** With INT8: whether ConvRot spreads outliers before rounding. Default: true. */
  readonly rotate?: boolean;
  /** Draft tokens a step. Only 0 is supported. */
  readonly drafts?: number;
  /** The most tokens in a prompt and its reply. Default: the model's own, cut to what fits the device. */
  readonly maxContext?: number;
  readonly onProgress?: (progress: LoadProgress) => void;
  readonly signal?: AbortSignal;
}

function checkOptions(options: LoadModelOptions): void {
  const known = ["device", "quantize", "rotate", "drafts", "maxContext", "onProgress", "signal"];
  expectKeys("options", options as unknown, known);
  const { quantize, rotate, drafts = 0, maxContext, onProgress, signal } = options;
  oneOf(undefined, "int8", "fp8")(quantize, "quantize");
  oneOf(true, false)(rotate, "rotate");
  if (rotate !== undefined && quantize !== "int8")
    throw new WarpfuseError("ERR_ARGUMENT", 'rotate needs quantize: "int8"');
  if (drafts !== 0) throw unexpected("drafts", "0 (speculative decoding is not supported)", drafts);
  if (maxContext !== undefined) expectInteger("maxContext", maxContext, 1);
  if (onProgress !== undefined && typeof onProgress !== "function")
    throw unexpected("onProgress", "a function", onProgress);
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw unexpected("signal", "an AbortSignal", signal);
}

/** Loads a Qwen3.5, Qwen3, Qwen2 or Llama model from a folder, or by its id on the Hugging Face Hub. */
export async function loadModel(model: string, options: LoadModelOptions = {}): Promise<LanguageModel> {
  expectArguments("loadModel", arguments, 2);
  try {
    checkOptions(options);
    const { onProgress, signal } = options;
    const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
    const folder = await openModelFolder(model, {
      onProgress: ({ done, total }) => onProgress?.({ phase: "download", done, total }),
      signal,
      // What the config alone rules out is refused before the download.
      checkConfig(json) {
        const config = readConfig(json);
        const { storedAs } = config;
        const { quantize = storedAs } = options;
        if (storedAs && quantize !== storedAs) {
          const advice = `leave out quantize: "${quantize}", or load the float model`;
          throw new WarpfuseError("ERR_ARGUMENT", `the checkpoint is already ${storedAs.toUpperCase()}; ${advice}`);
        }
        fitContext(config, loadedBytes(weightTable(config), quantize), device, options.maxContext);
      },
    });
    const config = readConfig(folder.config);
    // Bad defaults are refused before the weights are downloaded or read.
    readDefaults(folder);
    const tokenizer = await folder.tokenizer();
    const runner = await loadRunner(config, fileWeights(await folder.weights()), {
      ...options,
      device,
      onProgress: (done, total) => onProgress?.({ phase: "load", done, total }),
    });
    const engine = new SerialEngine(runner);
    try {
      signal?.throwIfAborted();
      return new LanguageModel({ engine, tokenizer, folder });
    } catch (error) {
      engine.dispose();
      throw error;
    }
  } catch (error) {
    throw attributed("loadModel", error);
  }
}
