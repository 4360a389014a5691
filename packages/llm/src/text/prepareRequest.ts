import { randomInt } from "node:crypto";
import { WarpfuseError } from "@warpfuse/core";
import { expectInteger, expectKeys, parseWith, unexpected } from "@warpfuse/core/kit";
import type { Chat, Tokenizer } from "@warpfuse/hub";
import { samplingSettings } from "@warpfuse/ops";
import { z } from "zod";
import type { Engine, Job, Sampling } from "../engine/Engine.ts";
import type { CallFormat } from "./markup/callFormatOf.ts";
import type { MarkupOptions } from "./markup/MarkupParser.ts";
import { replyStart } from "./markup/replyStart.ts";
import { CHAT_FIELDS, readChat, readTools, type TemplateOptions } from "./readChat.ts";
import type { Defaults } from "./readDefaults.ts";
import { SETTINGS } from "./settings.ts";

export interface PreparedRequest {
  readonly job: Job;
  readonly stop: readonly string[];
  readonly markup: MarkupOptions;
  readonly isOneCall: boolean;
  /** Whether the reply goes on from the prompt's text, and begins no turn. */
  readonly continuesText: boolean;
}

type Limits = Pick<Engine, "maxContext" | "vocabulary">;

/** What a model's requests are prepared with. */
export interface RequestContext {
  readonly tokenizer: Tokenizer;
  readonly defaults: Defaults;
  readonly template: TemplateOptions;
  readonly limits: Limits;
  callFormat(): CallFormat;
}

/** Prose and code have about 4 characters to a token. Tokenising is slow, so far more than that is refused unread. */
const MOST_CHARACTERS_PER_TOKEN = 16;
const SPARE_CHARACTERS = 65_536;
const [MOST_NESTING, MOST_VALUES] = [64, 100_000];

/** More take longer than a decoding step to tokenise, and would hold up the replies that are under way. */
const MOST_CHARACTERS_IN_LINE = 4096;

const REQUEST = z
  .object({
    ...CHAT_FIELDS,
    prompt: z.string(),
    ids: z.unknown(),
    ...SETTINGS,
    seed: z.int().min(0),
    stopTokenIds: z.array(z.int().min(0)).max(64),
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

type Fields = z.output<typeof REQUEST>;

function readFields(request: unknown, limits: Limits): Fields {
  expectKeys("request", request, Object.keys(REQUEST.shape));
  const given = Object.fromEntries(Object.entries(request).filter(([, it]) => it != null));
  const fields = parseWith(REQUEST, given, "request");
  if ([fields.messages, fields.prompt, fields.ids].filter((it) => it !== undefined).length !== 1) {
    throw refusal("a request needs exactly one of messages, prompt and ids");
  }
  const misplaced = fields.messages === undefined && Object.keys(CHAT_FIELDS).find((key) => key in fields);
  if (misplaced) throw refusal(`${misplaced} and the other options of the chat template need messages`);
  if (fields.prompt === "") throw refusal("the prompt is empty");
  for (const [i, id] of (fields.stopTokenIds ?? []).entries()) {
    expectInteger(`request.stopTokenIds[${i}]`, id, 0, limits.vocabulary - 1);
  }
  return fields;
}

/** The values inside the JSON of earlier calls count too. */
function expectSmallCalls({ messages }: Chat, limits: Limits): void {
  const calls = messages.flatMap((it) => it.tool_calls ?? []);
  const values = calls.map((it) => JSON.parse(it.function.arguments as string));
  expectSmall(values, limits);
}

function samplingOf(fields: Fields, defaults: Defaults): Sampling {
  const { topK, topP, minP, presencePenalty, frequencyPenalty, repetitionPenalty } = { ...defaults, ...fields };
  // A filter would change nothing in a greedy reply, so a request that gives one asks to sample.
  const samples = defaults.samples || [fields.topK, fields.topP, fields.minP].some((it) => it !== undefined);
  const { temperature = samples ? defaults.temperature : 0, seed = randomInt(2 ** 47) } = fields;
  const settings = { temperature, topK, topP, minP, presencePenalty, frequencyPenalty, repetitionPenalty };
  // What a pass would refuse must not get there, where it would fail every request.
  samplingSettings(settings);
  return { ...settings, seed };
}

/** Checks a request, fills in its defaults and tokenises its prompt. */
export async function prepareRequest(request: unknown, context: RequestContext): Promise<PreparedRequest> {
  const { tokenizer, defaults, limits } = context;
  const fields = readFields(request, limits);
  const { messages, prompt: text, ids, signal, markup: hasMarkup = true } = fields;
  const written = text ?? { messages, tools: fields.tools, variables: fields.templateVariables };
  const isLong = expectSmall(written, limits) > MOST_CHARACTERS_IN_LINE;
  const tools = readTools(fields);
  const chat = messages === undefined ? undefined : readChat(fields, tools, context.template);
  if (chat) expectSmallCalls(chat, limits);
  const input = chat ?? text;
  const inLine = (): unknown => (chat ? tokenizer.encodeChat(chat) : text ? tokenizer.encode(text) : ids);
  const prompt = expectIds(input && isLong ? await encodeLong(tokenizer, input, limits, signal) : inLine(), limits, 1);

  const job = {
    prompt,
    maxTokens: Math.min(fields.maxTokens ?? defaults.maxTokens, limits.maxContext - prompt.length),
    endTokens: new Set([...(fields.ignoreEos ? [] : defaults.endTokens), ...(fields.stopTokenIds ?? [])]),
    sampling: samplingOf(fields, defaults),
    cacheScope: fields.cacheScope,
    // Its choices, and whatever else is aborted with it, count as one request when slots are shared out.
    group: signal ?? {},
    snapshotPoints: turnEnds(prompt, defaults.endTokens),
    logprobs: fields.logprobs,
    signal,
  };
  const markup: MarkupOptions = {
    start: hasMarkup ? replyStart(prompt, chat, tokenizer) : "answer",
    tools: new Map(hasMarkup ? tools.map((it) => [it.function.name, it.function.parameters]) : []),
    hasBareCalls: tools.length > 0 && context.callFormat() === "bare",
  };
  return {
    job,
    stop: fields.stop ?? defaults.stop,
    markup,
    isOneCall: fields.parallelToolCalls === false,
    continuesText: !chat || chat.ending === "insideLast",
  };
}
