// The fields that both routes take.
import { isDeepStrictEqual } from "node:util";
import { isRecord, problemOf, show } from "@warpfuse/core/kit";
import type { GenerateOptions, GenerateRequest } from "@warpfuse/llm";
import { z } from "zod";
import { ApiError, refusal } from "../ApiError.ts";
import type { Call } from "./Call.ts";

export const MOST_CHOICES = 128;
const MOST_VALUES = 50_000;

/** A field that we cannot obey, unless it has one of the values that ask for nothing. */
export function unsupported(why: string, ...harmless: unknown[]): z.ZodType {
  return z.unknown().refine((given) => harmless.some((it) => isDeepStrictEqual(given, it)), why);
}

const penalty = z.number().min(-2).max(2);

/** Each keeps a request's cached prompts from those with another value. */
export const LABELS = {
  user: z.string(),
  safety_identifier: z.string(),
  prompt_cache_key: z.string(),
  cache_salt: z.string(),
};

export function labelsOf(fields: Partial<Record<keyof typeof LABELS, string>>): Call["labels"] {
  const { user, safety_identifier, prompt_cache_key, cache_salt } = fields;
  return { user, safety_identifier, prompt_cache_key, cache_salt };
}

export const SHARED = {
  model: z.string(),
  max_tokens: z.int().min(1),
  min_tokens: z.int().min(0),
  temperature: z.number().min(0).max(2),
  top_p: z.number().min(0).max(1),
  top_k: z.int().min(-1),
  min_p: z.number().min(0).max(1),
  presence_penalty: penalty,
  frequency_penalty: penalty,
  repetition_penalty: z.number().min(1e-6).max(1e6),
  seed: z.number().refine(Number.isInteger, "expected an integer"),
  stop: z.custom<string | string[]>(),
  stop_token_ids: z.array(z.int().min(0)).max(64),
  ignore_eos: z.boolean(),
  n: z.int().min(1).max(MOST_CHOICES),
  stream: z.boolean(),
  stream_options: z.strictObject({
    include_usage: z.boolean().nullish(),
    continuous_usage_stats: z.boolean().nullish(),
    // Padding would change no reply.
    include_obfuscation: z.boolean().nullish(),
  }),
  logit_bias: z.custom<Record<number, number>>(isRecord, "expected an object of token ids and numbers"),
  // Clients that were written for vLLM send its defaults.
  skip_special_tokens: unsupported("special tokens are never written", true),
  include_stop_str_in_output: unsupported("a stop string is never written", false),
  priority: unsupported("clients take turns", 0),
  ...LABELS,
};

type Shared = Partial<z.output<z.ZodObject<typeof SHARED>>>;

/** Checking them all would hold up every reply. A prompt's token ids are quick to check, and do not count. */
function expectFewValues({ prompt, ...rest }: Record<string, unknown>): void {
  const all: unknown[] = [rest];
  for (const value of all) {
    for (const part of typeof value === "object" ? Object.values(value ?? {}) : []) {
      if (all.push(part) > MOST_VALUES) throw new ApiError(413, `the body has over ${MOST_VALUES} values`);
    }
  }
}

/** Every field is optional, and null means absent. */
export function readFields<Shape extends z.ZodRawShape>(
  shape: Shape,
  body: unknown,
): Partial<z.output<z.ZodObject<Shape>>> {
  if (!isRecord(body)) throw new ApiError(400, "the body must be a JSON object");
  expectFewValues(body);
  const given = Object.fromEntries(Object.entries(body).filter(([, it]) => it !== null));
  const { data, error } = z.strictObject(shape).partial().safeParse(given, { reportInput: true });
  if (!error) return data as Partial<z.output<z.ZodObject<Shape>>>;
  const [issue] = error.issues;
  if (issue.code === "unrecognized_keys") {
    const param = [...issue.path, issue.keys[0].slice(0, 100)].join(".");
    throw new ApiError(400, `${show(param)} is not a field that this server knows`, {
      param,
      code: "unknown_parameter",
    });
  }
  throw refusal(issue.path.join("."), problemOf(issue));
}

/** A request for each prompt, and what else the shared fields decide. */
export function sharedPart(fields: Shared, prompts: readonly GenerateRequest[]): Omit<Call, "choice" | "choiceStream"> {
  const { model, n = 1, seed, stream, stream_options: options, top_k, top_p } = fields;
  if (n * prompts.length > MOST_CHOICES) throw refusal("n", `times the number of prompts is above ${MOST_CHOICES}`);
  const settings: GenerateOptions = {
    ...{ temperature: fields.temperature, minP: fields.min_p, stop: fields.stop, ignoreEos: fields.ignore_eos },
    // A top_p of 0 keeps the likeliest token alone, and a top_k of -1 keeps all.
    ...(top_p === 0 ? { topK: 1 } : { topP: top_p, topK: top_k === -1 ? 0 : top_k }),
    ...{ presencePenalty: fields.presence_penalty, frequencyPenalty: fields.frequency_penalty },
    minTokens: fields.min_tokens,
    logitBias: fields.logit_bias,
    stopTokenIds: fields.stop_token_ids,
    repetitionPenalty: fields.repetition_penalty,
    seed: seed === undefined ? seed : Number(BigInt.asUintN(53, BigInt(seed))),
  };
  const requests = prompts.map((it) => ({ ...settings, ...it }));
  const usage = options?.continuous_usage_stats ? "all" : options?.include_usage ? "last" : "none";
  return { requests, n, model, labels: labelsOf(fields), stream: stream ? { usage } : undefined };
}

/** JSON has no infinity. OpenAI gives this for a token that cannot occur. */
export const finite = (logprob: number): number => Math.max(logprob, -9999);
