import type { PromptProgress } from "../engine/Engine.ts";
import type { JsonSchema, Message, Tool, ToolChoice } from "./Message.ts";

/** A schema of zod, ArkType or another library that follows Standard Schema, and can give its JSON Schema. */
export interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly types?: { readonly output: Value } | undefined;
    validate(value: unknown): unknown;
  };
}

/** What goes into the chat template. */
export interface ChatOptions {
  readonly tools?: readonly Tool[];
  /** Default: `"auto"`. With `"none"` the model is not shown the tools. */
  readonly toolChoice?: ToolChoice;
  /** With false, the reply ends after its first call. */
  readonly parallelToolCalls?: boolean;
  /** Whether the model reasons before it answers. Default: the chat template's. */
  readonly thinking?: boolean;
  /** A hint. `"none"` turns thinking off, and the others turn it on and reach the template as `reasoning_effort`. */
  readonly reasoningEffort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /** The template's own switches, such as `preserve_thinking`. */
  readonly templateVariables?: Readonly<Record<string, unknown>>;
  /** The model goes on from the end of the last message, and begins no new turn. */
  readonly continueFinalMessage?: boolean;
  /** With false, the prompt ends after the last message, without the start of the assistant's turn. */
  readonly addGenerationPrompt?: boolean;
}

/** Sampling defaults are those of the model's generation_config.json. */
export interface GenerateOptions<Value = unknown> {
  /** The answer is JSON that obeys this, and `reply.value` is its value. */
  readonly schema?: StandardSchema<Value> | JsonSchema;
  /** Default: until the context is full. */
  readonly maxTokens?: number;
  /** Until the reply has this many tokens, the turn cannot end and stop strings do not count. */
  readonly minTokens?: number;
  /** 0 is greedy. */
  readonly temperature?: number;
  /** 0 keeps every token. */
  readonly topK?: number;
  readonly topP?: number;
  readonly minP?: number;
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  readonly repetitionPenalty?: number;
  /** Numbers from -100 to 100 that are added to the logits of these token ids. */
  readonly logitBias?: Readonly<Record<number, number>>;
  /** Default: a random one. */
  readonly seed?: number;
  /** The reply ends before the first of these in its answer. One that holds a tag of the markup counts anywhere. */
  readonly stop?: string | readonly string[];
  /** Tokens that end the reply, as the end of the turn does. */
  readonly stopTokenIds?: readonly number[];
  /** Goes on past the end of the turn. */
  readonly ignoreEos?: boolean;
  /** With false, reasoning and tool calls stay in the text as the model wrote them. Default: true. */
  readonly markup?: boolean;
  /** Asks for each token's log probability, with this many of the likeliest tokens at its place, up to 20. */
  readonly logprobs?: number;
  /** The same for the prompt's tokens. `maxTokens` may then be 0. */
  readonly promptLogprobs?: number;
  /** Requests share cached prefixes only within one scope. Default: `""`. */
  readonly cacheScope?: string;
  /** Who asks. Clients take turns for slots, however many scopes and requests each has. Default: `""`. */
  readonly client?: string;
  /** Called after each chunk of the prompt, which on the CPU has up to 256 tokens. */
  readonly onPromptProgress?: (progress: PromptProgress) => void;
  readonly signal?: AbortSignal;
}

/** Exactly one of `messages`, `prompt` and `ids`. */
export type Prompt =
  | ({ readonly messages: readonly Message[]; readonly prompt?: undefined; readonly ids?: undefined } & ChatOptions)
  | ({ readonly messages?: undefined } & { readonly [Key in keyof ChatOptions]?: undefined } & (
        | {
            /** Raw text, in which control tokens count. */
            readonly prompt: string;
            readonly ids?: undefined;
          }
        | { readonly ids: readonly number[]; readonly prompt?: undefined }
      ));

export type GenerateRequest<Value = unknown> = Prompt & GenerateOptions<Value>;
