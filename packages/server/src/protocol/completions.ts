// /v1/completions
import type { Delta, LanguageModel, Prompt } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../ApiError.ts";
import { LazyArray } from "../jsonPieces.ts";
import type { Call, Route } from "./Call.ts";
import { finite, MOST_CHOICES, readFields, SHARED, sharedPart, unsupported } from "./fields.ts";
import { responseFormat, schemaOf } from "./responseFormat.ts";

export const COMPLETIONS: Route = {
  path: "/v1/completions",
  idPrefix: "cmpl",
  objects: { whole: "text_completion", chunk: "text_completion" },
  promptField: "prompt",
};

const USUAL_TOKENS = 16;

const FIELDS = {
  ...SHARED,
  max_tokens: z.int().min(0),
  prompt: z.unknown(),
  echo: z.boolean(),
  logprobs: z.int().min(0).max(20),
  response_format: responseFormat,
  best_of: z.int(),
  suffix: unsupported("text cannot be filled in before a suffix", ""),
};

/** The model checks the ids themselves. */
function promptsOf(prompt: unknown): Prompt[] {
  const all = Array.isArray(prompt) && typeof prompt[0] !== "number" ? prompt : [prompt];
  if (all.length === 0 || all.length > MOST_CHOICES) throw refusal("prompt", `must hold 1 to ${MOST_CHOICES} prompts`);
  return all.map((it) => {
    if (typeof it === "string" || Array.isArray(it)) return typeof it === "string" ? { prompt: it } : { ids: it };
    throw refusal("prompt", "must be a string, an array of token ids, or an array of either");
  });
}

type Scores = Pick<Delta, "logprobs" | "promptLogprobs">;

/** Gives the log probabilities of one part of a choice after another, in this route's older form. */
function logprobsWriter({ tokenizer }: LanguageModel): (part: Scores) => object {
  const textOf = (id: number): string => Buffer.from(tokenizer.bytesOf(id)).toString();
  const decoder = tokenizer.decoder([0]);
  let offset = 0;
  let isEchoed = false;
  return ({ logprobs = [], promptLogprobs }) => {
    isEchoed ||= promptLogprobs !== undefined;
    // Those who score a text find its tokens by their places, so none may be left out.
    const written = isEchoed
      ? [...(promptLogprobs ?? []), ...logprobs]
      : logprobs.filter(({ id }) => !tokenizer.specialTokens.has(id));
    return {
      tokens: new LazyArray(written, ({ id }) => textOf(id)),
      token_logprobs: new LazyArray(written, ({ logprob }) => logprob && finite(logprob)),
      top_logprobs: new LazyArray(written, ({ id, logprob, top }) => {
        if (logprob === null) return null;
        // Parts of characters have the same text. The likeliest comes last, so that it is the one kept.
        const all = [...top, { id, logprob }];
        return Object.fromEntries([...all, ...all.toReversed()].map((it) => [textOf(it.id), finite(it.logprob)]));
      }),
      text_offset: new LazyArray(written, ({ id }) => {
        const start = offset;
        offset += [...decoder.push(id)].length;
        return start;
      }),
    };
  };
}

export function readCompletionCall(body: unknown, model: LanguageModel): Call {
  const fields = readFields(FIELDS, body);
  const { echo, logprobs, n = 1, best_of = n, max_tokens: maxTokens = USUAL_TOKENS } = fields;
  if (best_of !== n) throw refusal("best_of", "must equal n: choices are not ranked");
  if (maxTokens === 0 && !echo) throw refusal("max_tokens", "is 0, which needs echo");
  // The model takes a request for no tokens only to score its prompt.
  const promptLogprobs = echo ? (logprobs ?? (maxTokens === 0 ? 0 : undefined)) : undefined;
  const schema = schemaOf(fields.response_format);
  const prompts = promptsOf(fields.prompt).map((it) => ({
    ...it,
    maxTokens,
    logprobs,
    promptLogprobs,
    schema,
    markup: false,
  }));
  const newWriter = (): ((part: Scores) => object | null) =>
    logprobs === undefined ? () => null : logprobsWriter(model);
  function echoed(index: number): string {
    const { prompt, ids = [] } = prompts[Math.floor(index / n)];
    return echo ? (prompt ?? model.tokenizer.decode(ids)) : "";
  }
  return {
    ...sharedPart(fields, prompts),
    choice(reply, index) {
      const text = echoed(index) + reply.text;
      return { index, text, logprobs: newWriter()(reply), finish_reason: reply.finishReason };
    },
    choiceStream(index) {
      const logprobsOf = newWriter();
      let isFirst = true;
      return {
        delta(delta) {
          const text = (isFirst ? echoed(index) : "") + delta.text;
          isFirst = false;
          return [{ index, text, logprobs: logprobsOf(delta), finish_reason: null }];
        },
        end: ({ finishReason }) => [{ index, text: "", logprobs: null, finish_reason: finishReason }],
      };
    },
  };
}
