export interface MessageToolCall {
  readonly id?: string | null;
  readonly type?: "function" | null;
  /** `arguments` is an object, or its JSON. */
  readonly function: { readonly name: string; readonly arguments?: string | Record<string, unknown> | null };
}

/** A message in OpenAI's form. */
export interface Message {
  readonly role: "system" | "developer" | "user" | "assistant" | "tool";
  readonly content?: string | readonly { readonly type: "text"; readonly text: string }[] | null;
  readonly name?: string | null;
  readonly reasoning_content?: string | null;
  readonly tool_calls?: readonly MessageToolCall[] | null;
  readonly tool_call_id?: string | null;
}

/** A tool in OpenAI's form. */
export interface Tool {
  readonly type: "function";
  readonly function: {
    readonly name: string;
    readonly description?: string | null;
    /** A JSON Schema. */
    readonly parameters?: Record<string, unknown> | null;
  };
}

/** One of `messages`, `prompt` and `ids`. Sampling defaults are those of the model's generation_config.json. */
export interface GenerateRequest {
  readonly messages?: readonly Message[];
  readonly tools?: readonly Tool[];
  /** Whether the model reasons before it answers. Default: the chat template's. */
  readonly thinking?: boolean;
  /** Raw text, in which control tokens count. */
  readonly prompt?: string;
  readonly ids?: readonly number[];
  /** Default: until the context is full. */
  readonly maxTokens?: number;
  /** 0 is greedy. */
  readonly temperature?: number;
  /** 0 keeps every token. */
  readonly topK?: number;
  readonly topP?: number;
  readonly minP?: number;
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  readonly repetitionPenalty?: number;
  /** Default: a random one. */
  readonly seed?: number;
  /** The reply ends before the first of these that the model writes. */
  readonly stop?: string | readonly string[];
  /** Goes on past the end of the turn. */
  readonly ignoreEos?: boolean;
  /** With false, reasoning and tool calls stay in the text as the model wrote them. Default: true. */
  readonly markup?: boolean;
  /** Asks for each token's log probability, with this many of the likeliest tokens at its place, up to 20. */
  readonly logprobs?: number;
  /** Requests share cached prefixes only within one scope. Default: `""`. */
  readonly cacheScope?: string;
  readonly signal?: AbortSignal;
}
