import { expectInteger, expectKeys, isRecord, parseWith } from "@warpfuse/core/kit";
import { z } from "zod";
import type { PromptProgress } from "../engine/Engine.ts";
import { CHAT_FIELDS } from "./readChat.ts";
import { refusal } from "./refusal.ts";
import { SETTINGS } from "./settings.ts";

const MOST_BIASES = 1024;

const topCount = z.int().min(0).max(20);
const isSchema = (it: unknown): boolean => isRecord(it) || (typeof it === "function" && "~standard" in it);

const REQUEST = z
  .object({
    ...CHAT_FIELDS,
    prompt: z.string(),
    ids: z.unknown(),
    schema: z.custom<object>(isSchema, "expected a JSON Schema or a Standard Schema"),
    ...SETTINGS,
    maxTokens: z.int().min(0),
    minTokens: z.int().min(0),
    seed: z.int().min(0),
    logitBias: z
      .custom(isRecord, "expected an object of token ids and numbers")
      .refine((it) => Object.keys(it as object).length <= MOST_BIASES, {
        error: `expected at most ${MOST_BIASES} tokens`,
        abort: true,
      })
      .pipe(z.record(z.string().regex(/^(0|[1-9]\d*)$/), z.number().min(-100).max(100))),
    stopTokenIds: z.array(z.int().min(0)).max(64),
    ignoreEos: z.boolean(),
    markup: z.boolean(),
    logprobs: topCount,
    promptLogprobs: topCount,
    cacheScope: z.string(),
    client: z.string(),
    onPromptProgress: z.custom<(progress: PromptProgress) => void>(
      (it) => typeof it === "function",
      "must be a function",
    ),
    signal: z.instanceof(AbortSignal),
  })
  .partial();

export type RequestFields = z.output<typeof REQUEST>;

/** Checks a request's keys and how they go together. Its messages, tools and schema are read later. */
export function readFields(request: unknown, vocabulary: number): RequestFields {
  expectKeys("request", request, Object.keys(REQUEST.shape));
  const given = Object.fromEntries(Object.entries(request).filter(([, it]) => it != null));
  const fields = parseWith(REQUEST, given, "request");
  const { minTokens = 0, maxTokens = Number.POSITIVE_INFINITY, stopTokenIds = [], logitBias = {} } = fields;
  if ([fields.messages, fields.prompt, fields.ids].filter((it) => it !== undefined).length !== 1) {
    throw refusal("a request needs exactly one of messages, prompt and ids");
  }
  const misplaced = fields.messages === undefined && Object.keys(CHAT_FIELDS).find((key) => key in fields);
  if (misplaced) throw refusal(`${misplaced} and the other options of the chat template need messages`);
  if (fields.prompt === "") throw refusal("the prompt is empty");
  if (maxTokens === 0 && fields.promptLogprobs === undefined) {
    throw refusal("request.maxTokens is 0: expected at least 1, unless promptLogprobs is asked for");
  }
  if (minTokens > maxTokens) throw refusal(`request.minTokens is ${minTokens}, above the most of ${maxTokens}`);
  for (const [i, id] of stopTokenIds.entries()) expectInteger(`request.stopTokenIds[${i}]`, id, 0, vocabulary - 1);
  const unknownId = Object.keys(logitBias).find((id) => Number(id) >= vocabulary);
  if (unknownId) throw refusal(`request.logitBias has the token ${unknownId}, but the last is ${vocabulary - 1}`);
  return fields;
}
