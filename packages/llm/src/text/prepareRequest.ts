import { randomInt } from "node:crypto";
import { expectInteger, unexpected } from "@warpfuse/core/kit";
import type { CallFormat } from "@warpfuse/grammar";
import type { Chat, Tokenizer } from "@warpfuse/hub";
import { samplingSettings } from "@warpfuse/ops";
import type { Engine, Job, Sampling } from "../engine/Engine.ts";
import { expectSight, type PictureFile, placePictures, type Sight } from "../pictures/placePictures.ts";
import type { Grammars } from "./Grammars.ts";
import { replyStart } from "./markup/replyStart.ts";
import { TAGS } from "./markup/tags.ts";
import { readChat, readTools, type TemplateOptions } from "./readChat.ts";
import type { Defaults } from "./readDefaults.ts";
import { refusal } from "./refusal.ts";
import { type ReplyForm, replyForm } from "./replyForm.ts";
import { type RequestFields, readFields } from "./requestFields.ts";

export interface PreparedRequest extends ReplyForm {
  /** Without its pictures, which are yet to be decoded from `files`. */
  readonly job: Job;
  readonly files: readonly PictureFile[];
  readonly stop: readonly string[];
  /** The tokens with which the model ends its turn. */
  readonly turnEndTokens: ReadonlySet<number>;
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
  readonly sight: Sight;
  readonly grammars: Grammars;
  callFormat(): CallFormat;
}

/** Prose and code have about 4 characters to a token. Tokenising is slow, so far more than that is refused unread. */
const MOST_CHARACTERS_PER_TOKEN = 16;
const SPARE_CHARACTERS = 65_536;
const [MOST_NESTING, MOST_VALUES] = [64, 100_000];

/** More take longer than a decoding step to tokenise, and would hold up the replies that are under way. */
const MOST_CHARACTERS_IN_LINE = 4096;

const mayBePicture = (value: unknown): boolean =>
  value instanceof Uint8Array || (typeof value === "string" && /^data:/i.test(value));

/** Gives the number of its characters. Pictures have limits of their own, so `unread` messages count without them. */
function expectSmall(prompt: unknown, { maxContext }: Limits, isUnread = false): number {
  const most = maxContext * MOST_CHARACTERS_PER_TOKEN + SPARE_CHARACTERS;
  let [characters, values] = [0, 0];
  const visit = (value: unknown, depth: number): void => {
    const isSkipped = isUnread && mayBePicture(value);
    characters += typeof value === "string" && !isSkipped ? value.length : 1;
    if (characters > most)
      throw refusal(`the prompt has over ${most} characters, past the context of ${maxContext} tokens`);
    if (++values > MOST_VALUES) throw refusal(`the messages and tools have over ${MOST_VALUES} keys and values`);
    if (depth > MOST_NESTING) throw refusal(`the request is nested over ${MOST_NESTING} deep`);
    if (typeof value !== "object" || value === null || isSkipped) return;
    for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) visit(part, depth + 1);
  };
  visit(prompt, 0);
  return characters;
}

function expectLength(tokens: number, { maxContext }: Limits, spare: number): void {
  if (tokens + spare <= maxContext) return;
  const room = spare > 0 ? ", and a reply needs at least one" : "";
  throw refusal(`the prompt has ${tokens} tokens, but the context (maxContext) holds ${maxContext}${room}`);
}

/** A copy of `ids`, which must fit the context with `spare` tokens left. */
export function expectIds(ids: unknown, limits: Limits, spare: number): number[] {
  if (!Array.isArray(ids) && !(ids instanceof Int32Array) && !(ids instanceof Uint32Array)) {
    throw unexpected("ids", "an array of token ids", ids);
  }
  if (ids.length === 0) throw refusal("the prompt is empty");
  expectLength(ids.length, limits, spare);
  return Array.from(ids, (id, index) => expectInteger(`ids[${index}]`, id, 0, limits.vocabulary - 1));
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

/** Counts it again with its tools and calls as JSON, and the values inside those calls. */
function expectSmallChat({ messages, tools, variables }: Chat, limits: Limits): number {
  const characters = expectSmall({ messages, tools, variables }, limits);
  const calls = messages.flatMap((it) => it.tool_calls ?? []);
  const values = calls.map((it) => JSON.parse(it.function.arguments as string));
  expectSmall(values, limits);
  return characters;
}

function samplingOf(fields: RequestFields, defaults: Defaults): Sampling {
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
  const { tokenizer, defaults, limits, sight } = context;
  const fields = readFields(request, limits.vocabulary);
  const { messages, prompt: text, ids, signal, logitBias, maxTokens = defaults.maxTokens } = fields;
  const written = text ?? { messages, tools: fields.tools, variables: fields.templateVariables };
  const characters = expectSmall(written, limits, text === undefined);
  const tools = readTools(fields);
  const { chat, pictures = [] } = messages === undefined ? {} : readChat(fields, tools, context.template);
  if (pictures.length > 0) expectSight(pictures.length, sight);
  const isLong = Math.max(characters, chat ? expectSmallChat(chat, limits) : 0) > MOST_CHARACTERS_IN_LINE;
  const input = chat ?? text;
  const inLine = (): unknown => (chat ? tokenizer.encodeChat(chat) : text ? tokenizer.encode(text) : ids);
  const encoded = input && isLong ? await encodeLong(tokenizer, input, limits, signal) : inLine();
  const spare = Math.min(maxTokens, 1);
  const templated = expectIds(encoded, limits, spare);
  const { ids: prompt, files } =
    pictures.length === 0
      ? { ids: templated, files: [] }
      : await placePictures(templated, pictures, {
          sight,
          signal,
          scope: fields.cacheScope ?? "",
          expectLength: (tokens) => expectLength(tokens, limits, spare),
        });
  const form = replyForm(fields, {
    tools,
    start: replyStart(prompt, chat, tokenizer),
    canReason: tokenizer.idOf(TAGS.think) !== undefined,
    callFormat: tools.length > 0 ? context.callFormat() : undefined,
  });

  const job = {
    prompt,
    maxTokens: Math.min(maxTokens, limits.maxContext - prompt.length),
    minTokens: fields.minTokens,
    endTokens: new Set([...(fields.ignoreEos ? [] : defaults.endTokens), ...(fields.stopTokenIds ?? [])]),
    sampling: samplingOf(fields, defaults),
    logitBias: logitBias && new Map(Object.entries(logitBias).map(([id, bias]) => [Number(id), bias])),
    grammar: form.constraint && (await context.grammars.compile(form.constraint, signal)),
    cacheScope: fields.cacheScope,
    client: fields.client,
    // Its choices, and whatever else is aborted with it, count as one request when slots are shared out.
    group: signal ?? {},
    snapshotPoints: turnEnds(prompt, defaults.endTokens),
    logprobs: fields.logprobs,
    promptLogprobs: fields.promptLogprobs,
    onPromptProgress: fields.onPromptProgress,
    signal,
  };
  return {
    ...form,
    job,
    files,
    stop: fields.stop ?? defaults.stop,
    turnEndTokens: defaults.endTokens,
    continuesText: !chat || chat.ending === "insideLast",
  };
}
