// Messages and tools in OpenAI's form. The types of the `openai` package are assignable to these.

export type JsonSchema = Readonly<Record<string, unknown>>;

export interface FunctionCall {
  readonly name: string;
  /** An object, or its JSON. */
  readonly arguments?: string | Record<string, unknown> | null;
}

export type MessageToolCall =
  | { readonly id?: string | null; readonly type?: "function" | null; readonly function: FunctionCall }
  | {
      readonly id?: string | null;
      readonly type: "custom";
      readonly custom: { readonly name: string; readonly input: string };
    };

export interface PictureSource {
  /** A `data:` URL in base64, or a file's bytes: JPEG, PNG, WebP, AVIF, GIF or TIFF. Nothing is fetched. */
  readonly url: string | Uint8Array;
  /** `"low"` reduces it to the area of 512 x 512 pixels. */
  readonly detail?: "auto" | "low" | "high" | "original" | null;
}

/** Audio and files are refused when the request is made. */
export type ContentPart =
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "refusal"; readonly refusal: string }
  | { readonly type: "image_url"; readonly image_url: PictureSource }
  | { readonly type: "input_audio" | "file" };

export interface Message {
  /** `developer` is read as `system`, and `function` as `tool`. */
  readonly role: "system" | "developer" | "user" | "assistant" | "tool" | "function";
  readonly content?: string | readonly ContentPart[] | null;
  readonly name?: string | null;
  readonly reasoning_content?: string | null;
  /** Another name for `reasoning_content`. */
  readonly reasoning?: string | null;
  readonly refusal?: string | null;
  readonly tool_calls?: readonly MessageToolCall[] | null;
  readonly function_call?: FunctionCall | null;
  readonly tool_call_id?: string | null;
}

/** The assistant's turn, ready to append to `messages`. */
export interface AssistantMessage {
  readonly role: "assistant";
  /** Null if the turn is calls alone. */
  readonly content: string | null;
  readonly reasoning_content?: string;
  /** `arguments` is JSON, with the digits and the order of keys that the model wrote. */
  readonly tool_calls?: { id: string; type: "function"; function: { name: string; arguments: string } }[];
}

export interface Tool {
  readonly type: "function";
  readonly function: {
    readonly name: string;
    readonly description?: string | null;
    readonly parameters?: JsonSchema | null;
    /** Holds its calls to `parameters`. */
    readonly strict?: boolean | null;
  };
}

export type ToolChoice =
  "auto" | "none" | "required" | { readonly type: "function"; readonly function: { readonly name: string } };
