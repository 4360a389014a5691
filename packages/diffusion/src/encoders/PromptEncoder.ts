import { formatError } from "@warpfuse/core/kit";
import type { PipelineFolder } from "@warpfuse/hub";
import { checkWeights, type WeightSource, type WeightTable } from "@warpfuse/layers";
import type { Half } from "../models/networks.ts";
import { withCastsUndone, withFloatInputs } from "../models/weightSources.ts";
import type { Pixels } from "../pipeline/pictures.ts";
import type { EncoderMemory, Occasion, Part } from "./EncoderMemory.ts";

/** A pipeline's folder, with each part's weights as a source. */
export interface EncoderFiles extends Pick<PipelineFolder, "config" | "tokenizer" | "imageProcessor"> {
  source(part: string): Promise<WeightSource>;
}

export interface PromptJob extends Occasion {
  readonly memory: EncoderMemory;
  /** A prompt, a negative one, or both. */
  readonly prompts: readonly string[];
  /** What each is cut or padded to. */
  readonly tokens: number;
  /** The pictures to edit, at the sizes at which the transformer sees them. */
  readonly images: readonly Pixels[];
  /** Takes a tensor over, and frees it when the request ends. */
  own(tensor: Half): Half;
}

export interface EncodedPrompts {
  /** For each prompt, `[1, T, width]`. */
  readonly texts: Half[];
  /** For Flux, the first prompt's `[1, width]`. */
  readonly pooled?: Half;
  /** For Qwen-Image, how many rows of each text come before each picture. */
  readonly places?: readonly number[];
}

export type PromptEncoder = (job: PromptJob) => Promise<EncodedPrompts>;

/** ComfyUI's mark of an FP8 file, and its copy of the tokenizer. */
const COMFY_EXTRAS = /^(scaled_fp8|spiece_model)$/;

/** Refuses a checkpoint that holds other tensors than the table's and `unread` ones. */
export async function openPart<Table extends WeightTable>(
  files: EncoderFiles,
  part: string,
  tableFor: (stored: readonly string[]) => Table,
  unread: RegExp,
): Promise<Part<Table>> {
  const source = withFloatInputs(withCastsUndone(await files.source(part), { keepsCodes: false }));
  const table = tableFor([...source.headers.keys()]);
  await checkWeights(table, source, new RegExp(`${unread.source}|${COMFY_EXTRAS.source}`));
  return { source, table };
}

export function expectWidth(giver: string, given: number, taken: number | undefined): void {
  if (given !== taken) throw formatError(`${giver} gives rows of ${given}, but rows of ${taken} are needed`);
}
