export type JsonSchema = boolean | { readonly [keyword: string]: unknown };

/**
 * How a family of models writes a call.
 * - `"xml"` (Qwen3.5): `<tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>`
 * - `"hermes"` (Qwen2.5, Qwen3): `<tool_call>\n{"name": NAME, "arguments": {...}}\n</tool_call>`
 * - `"bare"` (Llama 3): `{"name": NAME, "parameters": {...}}`, as the whole answer
 */
export type CallFormat = "xml" | "hermes" | "bare";

export interface ConstraintTool {
  readonly name: string;
  /** Left out, the tool takes no arguments. */
  readonly parameters?: JsonSchema | undefined;
  /** Parameters that cannot be enforced are refused if this is true. Otherwise such a tool takes any arguments. */
  readonly strict?: boolean | undefined;
}

/** What a reply may be. It needs `schema` or `tools`. */
export interface Constraint {
  /** The answer is JSON that obeys this. `{ type: "object" }` is any object. Left out, the answer is free text. */
  readonly schema?: JsonSchema | undefined;
  readonly tools?: readonly ConstraintTool[] | undefined;
  /** `"auto"`, the default, allows an answer or calls. `"required"` and a name allow only calls. */
  readonly toolChoice?: "auto" | "required" | { readonly name: string } | undefined;
  /** Whether a reply may hold several calls. Default true. */
  readonly parallelCalls?: boolean | undefined;
  /** Default `"hermes"`. */
  readonly callFormat?: CallFormat | undefined;
  /**
   * `"open"`: the prompt ended inside `<think>`, so the reply is free up to `</think>`.
   * `"optional"`: the reply may begin with `<think>`. `"none"`, the default: the constraint holds from the first token.
   */
  readonly reasoning?: "none" | "optional" | "open" | undefined;
}
