import { Tokenizer as Pipeline } from "@huggingface/tokenizers";
import { formatError, show } from "@warpfuse/core/kit";

/** What we use of the library's tokenizer, whose own declarations do not resolve under Node's module rules. */
export interface Steps {
  normalizer: ((text: string) => string) | null;
  pre_tokenizer: ((text: string, options: unknown) => string[]) | null;
  model: { vocab: readonly (string | undefined)[] };
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { clean_up_tokenization_spaces: boolean }): string;
  token_to_id(token: string): number | undefined;
  get_added_tokens_decoder(): Map<number, { content: string; special: boolean }>;
}

interface Definition {
  readonly model?: { readonly vocab?: object };
  readonly added_tokens?: unknown;
}

/** The library takes anything for a token or an id, and hands it back. A unigram vocabulary is a list, and has no ids. */
function expectTokens({ model, added_tokens: added }: Definition): void {
  const entries: unknown[][] = [
    ...(typeof model?.vocab === "object" && !Array.isArray(model.vocab) ? Object.entries(model.vocab ?? {}) : []),
    ...(Array.isArray(added) ? added : []).map((it) => [it?.content, it?.id]),
  ];
  for (const [token, id] of entries) {
    if (typeof token !== "string") throw formatError(`an added token's content is ${show(token)}; expected a string`);
    if (Number.isInteger(id) && (id as number) >= 0 && (id as number) < 2 ** 31) continue;
    throw formatError(`the tokenizer's vocabulary gives ${show(token)} the id ${show(id)}; expected a whole number`);
  }
}

/** The library's tokenizer for what a tokenizer.json holds, and that as text, for other threads. */
export function openSteps(definition: object): [steps: Steps, text: string] {
  expectTokens(definition);
  try {
    const steps = new Pipeline(definition, {}) as Steps;
    // The library looks at some settings only when it uses them.
    steps.encode("a b", { add_special_tokens: true });
    return [steps, JSON.stringify(definition)];
  } catch (cause) {
    throw formatError(`tokenizer.json cannot be used: ${(cause as Error).message.slice(0, 200)}`);
  }
}
