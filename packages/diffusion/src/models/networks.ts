// What the loader and the pipeline need of a transformer and of an autoencoder, whatever their architecture.
import type { Device, Tensor } from "@warpfuse/core";
import type { Loaded, WeightTable } from "@warpfuse/layers";
import type { RopeTable } from "@warpfuse/ops";
import type { Grid } from "../pipeline/Grid.ts";

export type Half = Tensor<"bfloat16">;

/** Packed, with a row for each token. */
export type Latents = Tensor<"float32">;

/** A picture that an edit starts from. */
export interface Reference {
  /** `[1, tokens, latentWidth]` */
  readonly latents: Latents;
  readonly grid: Grid;
  /** How many of the text's tokens come before it, in a model that puts pictures within the text. */
  readonly place?: number | undefined;
}

/** What goes with a prompt's embeddings. The angles are those of all tokens. */
export interface PromptContext extends RopeTable {
  readonly references: readonly Reference[];
}

export interface StepInputs extends RopeTable {
  /** From `embedText`. */
  readonly text: Half;
  /** `[S, latentWidth]`: the noisy tokens, then those of any references that `text` does not hold. */
  readonly image: Half;
  /** One row of `modulations`. */
  readonly modulation: Half;
}

export interface Transformer {
  /** How a head's width is shared among a position's coordinates. */
  readonly ropeAxes: readonly number[];
  /**
   * Whether `embedText` gives every block's keys and values for the text and the references. Such steps run without a
   * graph, which would copy all that in each time, and would serve only prompts of one length.
   */
  readonly cachesPrompt?: boolean;
  /** From the encoder's `[T, textWidth]` to what all steps read of the prompt: `[T, width]`, unless it is cached. */
  embedText(embeddings: Half, context: PromptContext): Half;
  /**
   * `[steps, chunks, width]`: every block's shifts, scales and gates for all steps, so that their weights are read
   * once.
   */
  modulations(device: Device, sigmas: readonly number[], guidance: number, pooled?: Half): Half;
  /** The velocity of the image's first `noisy` tokens, `[noisy, latentWidth]`. It may be captured in a graph. */
  velocity(inputs: StepInputs, noisy: number): Latents;
  /** About the memory of a step's activations, and of what is cached for that many prompts. */
  stepBytes(noisyTokens: number, referenceTokens: number, prompts: number): number;
}

export interface Autoencoder {
  /** From a picture's bytes, `[H, W, channels]`, to the mode of their latents, `[1, tokens, latentWidth]`. */
  encode(bytes: Tensor<"uint8">): Latents;
  /** From latents to a picture's bytes, row by row. */
  decode(latents: Latents, grid: Grid): Tensor<"uint8">;
  /** For masks: in the place of each packed latent, what `valueAt` gives for the first of the pixels that it covers. */
  packPixels?(grid: Grid, valueAt: (x: number, y: number) => number): Float32Array;
  /** About the memory of `decode`'s activations. */
  decodingBytes(pixels: number): number;
}

/** Weights that load together. */
export interface WeightGroup {
  readonly table: WeightTable;
  /** Whether `quantize` applies to its linear layers. */
  readonly isQuantizable?: boolean;
  /**
   * Brings a stored tensor into the form that the forward pass reads, or gives false where it has it. Runs in a scope.
   */
  prepare?(stored: Tensor): Tensor | false;
}

export interface NetworkOptions {
  readonly attention?: "fp8" | undefined;
}

/** A network before it is loaded. */
export interface Blueprint<Network> {
  readonly groups: readonly WeightGroup[];
  /**
   * The groups' tables in each naming that LoRAs use, with the same rules and rows in the same order. By default a LoRA
   * names layers as the checkpoint does.
   */
  readonly namings?: readonly WeightTable[];
  /** Tensors that a checkpoint may hold besides. */
  readonly unread?: RegExp;
  /** `loaded` gives the weights of a group's table. It runs again for each set of LoRAs, so it must make no tensors. */
  assemble(loaded: <Table extends WeightTable>(table: Table) => Loaded<Table>, options: NetworkOptions): Network;
}
