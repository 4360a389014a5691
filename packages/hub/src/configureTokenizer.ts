import { isRecord, parseWith } from "@warpfuse/core/kit";
import { isControl, RESTORE, startOfAny } from "./ControlTokens.ts";
import { classOf, normalizers, preTokenizers, split } from "./tokenizerClasses.ts";
import { type AddedToken, type Definition, NAMED_TOKEN, type TokenizerConfig } from "./tokenizerFiles.ts";

export interface Configured {
  readonly definition: Definition;
  readonly controlTokens: readonly string[];
  readonly namedTokens: Readonly<Record<string, string>>;
}

/** In this order transformers gives ids to those that the vocabulary lacks. */
const USUAL_NAMES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"].map((it) => `${it}_token`);

/** `bos_token`, `eos_token` and their like. */
function namedTokensOf(config: TokenizerConfig, stored: Definition): [name: string, token: AddedToken][] {
  const { vocab } = stored.model;
  const isKnown = (token: string): boolean =>
    stored.added_tokens.some((it) => it.content === token) || (isRecord(vocab) && token in vocab);
  const defaults = Object.entries(classOf(config)?.tokens ?? {}).filter(([, token]) => isKnown(token));
  const extra = isRecord(config.extra_special_tokens) ? config.extra_special_tokens : {};
  const all: Record<string, unknown> = { ...Object.fromEntries(defaults), ...config, ...extra };
  return [...new Set([...USUAL_NAMES, ...Object.keys(all)])]
    .filter((name) => name.endsWith("_token") && (typeof all[name] === "string" || isRecord(all[name])))
    .map((name) => [name, parseWith(NAMED_TOKEN, all[name], `tokenizer_config.json: ${name}`, "ERR_FORMAT")]);
}

/** The config's flags win over tokenizer.json's, and a token that it only names is added too. */
function addedTokensOf(config: TokenizerConfig, stored: Definition, named: readonly AddedToken[]): AddedToken[] {
  const declared = [...stored.added_tokens, ...Object.values(config.added_tokens_decoder ?? {})];
  const tokens = new Map(declared.map((it) => [it.content, it]));
  const more = [config.extra_special_tokens, config.additional_special_tokens].flatMap((it) => Object.values(it ?? {}));
  for (const token of [...named, ...more]) if (!tokens.has(token.content)) tokens.set(token.content, token);
  tokens.delete("");
  return [...tokens.values()];
}

/** tokenizer.json with all that tokenizer_config.json changes, and with the steps that `ControlTokens` relies on. */
export function configureTokenizer(stored: Definition, config: TokenizerConfig): Configured {
  const named = namedTokensOf(config, stored);
  const added = addedTokensOf(
    config,
    stored,
    named.map(([, token]) => token),
  );
  const controlTokens = added.map((it) => it.content).filter(isControl);
  const definition = { ...stored, ...classOf(config)?.steps?.(config, stored) };
  // Control tokens are looked for before normalising, which takes out the breaks and could form one from other text.
  // The library numbers added tokens itself, as it does under transformers, but wants the field.
  definition.added_tokens = added.map((it) => ({ ...it, id: 0, normalized: it.normalized && !isControl(it.content) }));
  definition.normalizer = normalizers(RESTORE, definition.normalizer ?? normalizers());
  if (Array.isArray(stored.model.vocab) && controlTokens.length > 0) {
    // A unigram vocabulary has its control tokens among its pieces, so a word that holds one is cut there.
    const cut = split(startOfAny(controlTokens), "MergedWithPrevious");
    definition.pre_tokenizer = preTokenizers(definition.pre_tokenizer ?? preTokenizers(), cut);
  }
  const namedTokens = Object.fromEntries(named.map(([name, token]) => [name, token.content]));
  return { definition, controlTokens, namedTokens };
}
