import type { PipelineFolder } from "@warpfuse/hub";
import type { EncoderFiles, PromptEncoder } from "../encoders/PromptEncoder.ts";
import type { Autoencoder, Blueprint, Reference, Transformer } from "../models/networks.ts";
import type { Grid } from "../pipeline/Grid.ts";
import type { RequestRules } from "../pipeline/RequestRules.ts";
import type { Schedule } from "../pipeline/schedule.ts";

/** What is known of a model before its weights are fetched. */
export interface ModelClues extends Pick<PipelineFolder, "index" | "config"> {
  /** The names that its folder and any single file go by, for what no config says. */
  readonly names: readonly string[];
  /** The tensors' names in a single file that stands in for the folder's transformer. */
  readonly singleFile?: readonly string[] | undefined;
}

/** All that differs between families, for one model. The loader and the pipeline know nothing else of it. */
export interface ImageModel {
  readonly rules: RequestRules;
  readonly schedule: Schedule;
  /** `stored` are the names of the checkpoint's tensors, which show its naming. */
  transformer(stored: readonly string[]): Blueprint<Transformer>;
  readonly vae: Blueprint<Autoencoder>;
  /** Called for the first prompt, so that a folder without encoders still serves embeddings. */
  openEncoder(files: EncoderFiles): Promise<PromptEncoder>;
  /**
   * RoPE's coordinates for the tokens of the text, the noisy picture and the references, in the transformer's order.
   */
  positions(textTokens: number, grid: Grid, references: readonly Reference[]): number[][];
}

export interface Family {
  /** `_class_name` in model_index.json. */
  readonly pipelineClass: string;
  /** Reads and checks the configs. */
  describe(clues: ModelClues): Promise<ImageModel>;
}
