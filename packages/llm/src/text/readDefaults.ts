import { attempt, isRecord, listed, parseWith, warn } from "@warpfuse/core/kit";
import type { ModelFolder, Tokenizer } from "@warpfuse/hub";
import { z } from "zod";
import { TAGS } from "./markup/tags.ts";
import { SETTINGS, type Settings } from "./settings.ts";

export interface Defaults extends Settings {
  /** Whether a request that says nothing of sampling gets `temperature`, or is greedy. */
  readonly samples: boolean;
  readonly endTokens: ReadonlySet<number>;
}

/** Each setting's field in generation_config.json, and its value where the file has none. */
const FIELDS: { readonly [K in keyof Settings]: readonly [field: string, absent: Settings[K]] } = {
  maxTokens: ["max_new_tokens", Number.MAX_SAFE_INTEGER],
  temperature: ["temperature", 1],
  topK: ["top_k", 0],
  topP: ["top_p", 1],
  minP: ["min_p", 0],
  presencePenalty: ["presence_penalty", 0],
  frequencyPenalty: ["frequency_penalty", 0],
  repetitionPenalty: ["repetition_penalty", 1],
  stop: ["stop_strings", []],
};

const READ = ["do_sample", "eos_token_id", ...Object.values(FIELDS).map(([field]) => field)];
/** Fields that change no generated token. */
const HARMLESS = /^(_|output_|return_|cache_|use_cache$|transformers_version$|(bos|pad)_token_id$|trust_remote_code$)/;
/** Fields that are off at 1. The others are off at 0, false, null or []. */
const OFF_AT_ONE =
  /^(num_beams|num_beam_groups|num_return_sequences|typical_p|guidance_scale|(length|\w+tion)_penalty)$/;

function isIgnored(field: string, value: unknown, maxContext: number): boolean {
  if (READ.includes(field) || HARMLESS.test(field) || value === null) return false;
  if (field === "max_length") return typeof value !== "number" || value < maxContext;
  if (OFF_AT_ONE.test(field)) return value !== 1;
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

export function warnOfIgnored(file: ModelFolder["generationConfig"], maxContext: number): void {
  const ignored = Object.keys(file).filter((field) => isIgnored(field, file[field], maxContext));
  if (ignored.length > 0) warn(`generation_config.json sets ${listed(ignored, "and")}, which Warpfuse does not apply`);
}

/** What a request gets for the settings that it leaves out. */
export function readDefaults(
  { config, generationConfig: file }: Pick<ModelFolder, "config" | "generationConfig">,
  tokenizer?: Pick<Tokenizer, "endToken" | "idOf">,
): Defaults {
  // A model that is published without the file is meant to be sampled, as OpenAI's protocol does by default. A trainer's
  // save makes a file up, which must not turn a model that reasons greedy: it would repeat itself without end.
  const isMadeUp = file._from_model_config === true && tokenizer?.idOf(TAGS.think) !== undefined;
  const lacksAdvice = isMadeUp || Object.keys(file).length === 0;
  const settings = attempt("generation_config.json", () => {
    const entries = Object.entries(FIELDS).map(([key, [field, absent]]) => {
      // vLLM writes -1 for no top-k.
      const value = field === "top_k" && file[field] === -1 ? absent : (file[field] ?? absent);
      return [key, parseWith<unknown>(SETTINGS[key as keyof Settings], value, field, "ERR_FORMAT")];
    });
    const samples = parseWith(z.boolean(), file.do_sample ?? lacksAdvice, "do_sample", "ERR_FORMAT");
    return { ...(Object.fromEntries(entries) as Settings), samples };
  });
  const sources = [file, config, isRecord(config.text_config) ? config.text_config : {}];
  const named = [...sources.map((source) => source.eos_token_id), tokenizer?.endToken].flatMap((ids) => ids ?? []);
  const endTokens = parseWith(z.array(z.int()), named, "the model's eos_token_id", "ERR_FORMAT");
  return { ...settings, endTokens: new Set(endTokens) };
}
