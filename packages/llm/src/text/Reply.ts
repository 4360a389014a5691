import type { TokenLogprob } from "../engine/Engine.ts";
import type { AssistantMessage } from "./Message.ts";

export interface ToolCall {
  readonly id: string;
  readonly name: string;
  /** Typed by the tool's schema. An integer that no double holds is a bigint. */
  readonly arguments: Record<string, unknown>;
}

/** More of a call. The arguments of one that turns out malformed or cut off never become whole JSON. */
export interface ToolCallDelta {
  /** Counts the calls that the reply has begun. */
  readonly index: number;
  /** These two come with a call's first delta alone. */
  readonly id?: string;
  readonly name?: string;
  /** More of their JSON. */
  readonly arguments: string;
}

/** Nothing predicts a prompt's first token, whose `logprob` is null. */
export interface PromptLogprob extends Omit<TokenLogprob, "logprob"> {
  readonly logprob: number | null;
}

export interface Usage {
  readonly promptTokens: number;
  /** Those of the prompt that the prefix cache had. */
  readonly cachedTokens: number;
  readonly completionTokens: number;
  /** Those of the completion that are reasoning, with its tags. */
  readonly reasoningTokens: number;
  /** The passes after the prefill. */
  readonly steps: number;
  /** The draft tokens that those verified, kept or not. */
  readonly drafts: number;
}

/**
 * What one pass adds to a reply. It never ends inside a character. Where it has several parts, the rest of a call that
 * was begun earlier comes first, then reasoning, text and new calls.
 */
export interface Delta {
  readonly text: string;
  readonly reasoning: string;
  readonly toolCalls: ToolCallDelta[];
  readonly ids: number[];
  /** For each of `ids`, if the request asked. */
  readonly logprobs?: TokenLogprob[];
  /** In the first delta, if the request asked. */
  readonly promptLogprobs?: PromptLogprob[];
}

export interface Reply<Value = unknown> {
  /** Every generated token, the one that ended the turn too. */
  readonly ids: number[];
  /** The answer, without markup or the line breaks around it. */
  readonly text: string;
  readonly reasoning: string;
  readonly toolCalls: ToolCall[];
  readonly message: AssistantMessage;
  /** The answer's value, if the request had a `schema`. There is none if the reply was cut off, or calls tools. */
  readonly value?: Value;
  readonly finishReason: "stop" | "length" | "tool_calls";
  /** The stop string that ended it, if one did. */
  readonly stopString?: string;
  readonly usage: Usage;
  /** For each of `ids`, if the request asked. */
  readonly logprobs?: TokenLogprob[];
  /** For each token of the prompt, if the request asked. */
  readonly promptLogprobs?: PromptLogprob[];
}

/** A reply's deltas. The request starts when they or `reply` are first read, and leaving the loop ends it. */
export interface ReplyStream<Value = unknown> extends AsyncGenerator<Delta, Reply<Value>, undefined> {
  /** Settles when the request ends, whether or not the deltas are read. Leaving the loop before that rejects it. */
  readonly reply: Promise<Reply<Value>>;
  /** What has been generated so far, read or not. Nothing until the prompt is tokenised. */
  readonly usage: Usage | undefined;
}
