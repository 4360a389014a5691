// /v1/completions
import type { Delta, LanguageModel, Prompt } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../ApiError.ts";
import { LazyArray } from "../jsonPieces.ts";
import type { Call, Route } from "./Call.ts";
import { finite, MOST_CHOICES, readFields, SHARED, sharedPart, unsupported } from "./fields.ts";

export const COMPLETIONS: Route = {
  path: "/v1/completions",
  idPrefix: "cmpl",
  objects: { whole: "text_completion", chunk: "text_completion" },
  promptField: "prompt",
};

const USUAL_TOKENS = 16;

const FIELDS = {
  ...SHARED,
  prompt: z.unknown(),
  echo: z.boolean(),
  logprobs: z.int().min(0).max(20),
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

/** Gives the log probabilities of one part of a choice after another, in this route's older form. */
function logprobsWriter({ tokenizer }: LanguageModel): (part: Pick<Delta, "logprobs">) => object | null {
  const textOf = (id: number): string => Buffer.from(tokenizer.bytesOf(id)).toString();
  const decoder = tokenizer.decoder([0]);
  let offset = 0;
  return ({ logprobs }) => {
    const written = logprobs?.filter(({ id }) => !tokenizer.specialTokens.has(id));
    if (!written) return null;
    return {
      tokens: new LazyArray(written, ({ id }) => textOf(id)),
      token_logprobs: new LazyArray(written, ({ logprob }) => finite(logprob)),
      top_logprobs: new LazyArray(written, (it) =>
        Object.fromEntries([...it.top, it].map(({ id, logprob }) => [textOf(id), finite(logprob)])),
      ),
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
  if (echo && logprobs !== undefined)
    throw refusal("echo", "cannot go with logprobs: a prompt's own are not given yet");
  const prompts = promptsOf(fields.prompt).map((it) => ({ ...it, maxTokens, logprobs, markup: false }));
  function echoed(index: number): string {
    const { prompt, ids = [] } = prompts[Math.floor(index / n)];
    return echo ? (prompt ?? model.tokenizer.decode(ids)) : "";
  }
  return {
    ...sharedPart(fields, prompts),
    choice(reply, index) {
      const text = echoed(index) + reply.text;
      return { index, text, logprobs: logprobsWriter(model)(reply), finish_reason: reply.finishReason };
    },
    choiceStream(index) {
      const logprobsOf = logprobsWriter(model);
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
