export interface ChatToolCall {
  readonly id?: string;
  readonly type?: string;
  /** `arguments` is an object, or its JSON, whose digits and order of keys are kept. */
  readonly function: { readonly name: string; readonly arguments: object | string };
}

/** A template writes its own placeholder for a picture. */
export type ChatPart = { readonly type: "text"; readonly text: string } | { readonly type: "image" };

/** A message as chat templates read it. */
export interface ChatMessage {
  readonly role: string;
  /** Parts suit only the template of a model that sees pictures. */
  readonly content: string | readonly ChatPart[];
  readonly name?: string;
  readonly reasoning_content?: string;
  readonly tool_calls?: readonly ChatToolCall[];
  readonly tool_call_id?: string;
}

export interface Chat {
  readonly messages: readonly ChatMessage[];
  /** Each is an object, or its JSON. */
  readonly tools?: readonly (object | string)[];
  /** The template's `enable_thinking`. */
  readonly thinking?: boolean;
  /** The template's `reasoning_effort`, which is left out if the template refuses it. */
  readonly reasoningEffort?: string;
  /** The template's other variables, such as `preserve_thinking`. */
  readonly variables?: Readonly<Record<string, unknown>>;
  /** Where the prompt ends: where the assistant's new turn begins (the default), after the last message, or inside it. */
  readonly ending?: "newTurn" | "afterLast" | "insideLast";
  /** Jinja source, in place of the model's own. */
  readonly template?: string;
}
