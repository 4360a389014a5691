import { randomInt } from "node:crypto";
import { WarpfuseError } from "@warpfuse/core";
import { expectInteger, expectKeys, parseWith, unexpected } from "@warpfuse/core/kit";
import type { Chat, Tokenizer } from "@warpfuse/hub";
import { samplingSettings } from "@warpfuse/ops";
import { z } from "zod";
import type { Engine, Job } from "../engine/Engine.ts";
import type { Tool } from "./GenerateRequest.ts";
import { readChat } from "./readChat.ts";
import type { Defaults } from "./readDefaults.ts";
import { SETTINGS } from "./settings.ts";

export interface PreparedRequest {
  readonly job: Job;
  readonly stop: readonly string[];
  readonly tools: readonly Tool[];
  readonly isChat: boolean;
  readonly hasMarkup: boolean;
}

type Limits = Pick<Engine, "maxContext" | "vocabulary">;

/** Prose and code have about 4 characters to a token. Tokenising is slow, so far more than that is refused unread. */
const MOST_CHARACTERS_PER_TOKEN = 16;
const SPARE_CHARACTERS = 65_536;
const [MOST_NESTING, MOST_VALUES] = [64, 100_000];

/** More take longer than a decoding step to tokenise, and would hold up the replies that are under way. */
const MOST_CHARACTERS_IN_LINE = 4096;

const REQUEST = z
  .object({
    messages: z.unknown(),
    tools: z.unknown(),
    thinking: z.boolean(),
    prompt: z.string(),
    ids: z.unknown(),
    ...SETTINGS,
    seed: z.int().min(0),
    ignoreEos: z.boolean(),
    markup: z.boolean(),
    logprobs: z.int().min(0).max(20),
    cacheScope: z.string(),
    signal: z.instanceof(AbortSignal),
  })
  .partial();

const refusal = (message: string) => new WarpfuseError("ERR_ARGUMENT", message);

/** Gives the number of its characters. */
function expectSmall(prompt: unknown, { maxContext }: Limits): number {
  const most = maxContext * MOST_CHARACTERS_PER_TOKEN + SPARE_CHARACTERS;
  let [characters, values] = [0, 0];
  const visit = (value: unknown, depth: number): void => {
    characters += typeof value === "string" ? value.length : 1;
    if (characters > most)
      throw refusal(`the prompt has over ${most} characters, past the context of ${maxContext} tokens`);
    if (++values > MOST_VALUES) throw refusal(`the messages and tools have over ${MOST_VALUES} keys and values`);
    if (depth > MOST_NESTING) throw refusal(`the request is nested over ${MOST_NESTING} deep`);
    if (typeof value !== "object" || value === null) return;
    for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) visit(part, depth + 1);
  };
  visit(prompt, 0);
  return characters;
}

/** A copy of `ids`, which must fit the context with `spare` tokens left. */
export function expectIds(ids: unknown, { maxContext, vocabulary }: Limits, spare: number): number[] {
  if (!Array.isArray(ids) && !(ids instanceof Int32Array) && !(ids instanceof Uint32Array)) {
    throw unexpected("ids", "an array of token ids", ids);
  }
  if (ids.length === 0) throw refusal("the prompt is empty");
  if (ids.length + spare > maxContext) {
    const room = spare > 0 ? ", and a reply needs at least one" : "";
    throw refusal(`the prompt has ${ids.length} tokens, but the context (maxContext) holds ${maxContext}${room}`);
  }
  return Array.from(ids, (id, index) => expectInteger(`ids[${index}]`, id, 0, vocabulary - 1));
}

/** Tokenising stops soon after the context is passed: late enough to tell a near miss its length. */
async function encodeLong(tokenizer: Tokenizer, input: string | Chat, { maxContext }: Limits, signal?: AbortSignal) {
  const maxTokens = maxContext + 2 ** 16;
  const ids = await tokenizer.encodeAside(input, { signal, maxTokens });
  if (ids.length < maxTokens) return ids;
  throw refusal(`the prompt has ${maxTokens} tokens or more, but the context (maxContext) holds ${maxContext}`);
}

/**
 * Where the first turn and the last one end. Other conversations may share the first, a system prompt. The next turn
 * shares all up to the last, even though the template then leaves out the reasoning that follows it.
 */
function turnEnds(prompt: readonly number[], endTokens: ReadonlySet<number>): number[] {
  const isEnd = (token: number): boolean => endTokens.has(token);
  return [prompt.findIndex(isEnd) + 1, prompt.findLastIndex(isEnd) + 1].filter((it) => it > 0);
}

/** Checks a request, fills in its defaults and tokenises its prompt. */
export async function prepareRequest(
  request: unknown,
  tokenizer: Tokenizer,
  defaults: Defaults,
  limits: Limits,
): Promise<PreparedRequest> {
  expectKeys("request", request, Object.keys(REQUEST.shape));
  const given = parseWith(
    REQUEST,
    Object.fromEntries(Object.entries(request).filter(([, it]) => it != null)),
    "request",
  );
  const { messages, tools, thinking, prompt: text, ids, signal, ignoreEos, logprobs, markup = true, ...chosen } = given;
  if ([messages, text, ids].filter((it) => it !== undefined).length !== 1) {
    throw refusal("a request needs exactly one of messages, prompt and ids");
  }
  if (messages === undefined && (tools !== undefined || thinking !== undefined)) {
    throw refusal("tools and thinking go into the chat template, so they need messages");
  }
  if (text === "") throw refusal("the prompt is empty");
  const isLong = expectSmall(text ?? { messages, tools }, limits) > MOST_CHARACTERS_IN_LINE;
  const chat = messages === undefined ? undefined : readChat(messages, tools, thinking);
  if (chat) expectSmall(chat, limits);
  const input = chat ?? text;
  const inLine = (): unknown => (chat ? tokenizer.encodeChat(chat) : text ? tokenizer.encode(text) : ids);
  const prompt = expectIds(input && isLong ? await encodeLong(tokenizer, input, limits, signal) : inLine(), limits, 1);

  const { maxTokens, stop, endTokens, cacheScope, ...sampling } = { ...defaults, seed: randomInt(2 ** 47), ...chosen };
  // What a pass would refuse must not get there, where it would fail every request.
  const { seed: _, ...settings } = sampling;
  samplingSettings(settings);
  const job = {
    prompt,
    maxTokens: Math.min(maxTokens, limits.maxContext - prompt.length),
    endTokens: ignoreEos ? new Set<number>() : endTokens,
    sampling,
    cacheScope,
    marks: turnEnds(prompt, endTokens),
    logprobs,
    signal,
  };
  return { job, stop, tools: chat?.tools ?? [], isChat: chat !== undefined, hasMarkup: markup };
}
