import type { TokenLogprob } from "../engine/Engine.ts";

export interface ToolCall {
  readonly name: string;
  /** Typed by the tool's schema. */
  readonly arguments: Record<string, unknown>;
}

export interface Usage {
  readonly promptTokens: number;
  /** Those of the prompt that the prefix cache had. */
  readonly cachedTokens: number;
  readonly completionTokens: number;
  /** The passes after the prefill. */
  readonly steps: number;
}

/** What one pass adds to a reply. It never ends inside a character. */
export interface Delta {
  readonly text: string;
  readonly reasoning: string;
  readonly ids: number[];
  /** For each of `ids`, if the request asked. */
  readonly logprobs?: TokenLogprob[];
}

export interface Reply {
  /** Every generated token, the one that ended the turn too. */
  readonly ids: number[];
  /** The answer, without markup or the line breaks around it. */
  readonly text: string;
  readonly reasoning: string;
  readonly toolCalls: ToolCall[];
  readonly finishReason: "stop" | "length" | "tool_calls";
  readonly usage: Usage;
  /** For each of `ids`, if the request asked. */
  readonly logprobs?: TokenLogprob[];
}

/** A reply's deltas. Nothing runs until they are read, and leaving the loop ends the request. */
export interface ReplyStream extends AsyncGenerator<Delta, Reply, undefined> {
  /** Settles when the loop ends. It is rejected if the loop fails, or is left before the last delta. */
  readonly reply: Promise<Reply>;
  /** What has been generated so far, read or not. Nothing until the prompt is tokenised. */
  readonly usage: Usage | undefined;
}
