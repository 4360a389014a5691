export interface Vocabulary {
  /** Each id's bytes. Give one for each of the model's logits: an id that is only padding has no bytes. */
  readonly tokens: readonly Uint8Array[];
  /** The ids that end a reply. They are allowed exactly where it may end. */
  readonly stopTokens: readonly number[];
  /**
   * The ids that add no text to a reply. Like ids with no bytes, they are allowed only in free text.
   * Tags such as `<tool_call>` and `</think>` are text, and do not belong here.
   */
  readonly controlTokens: readonly number[];
}
