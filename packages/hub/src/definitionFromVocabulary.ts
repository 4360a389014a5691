// Older tokenizers are published as vocab.json and merges.txt. What else tokenizer.json would say follows from the class.
import { formatError, isRecord, type JsonObject, show } from "@warpfuse/core/kit";

const BYTES = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: false };
const CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d";
const words = (pattern: string, behavior: string): object => ({
  type: "Sequence",
  pretokenizers: [{ type: "Split", pattern: { Regex: pattern }, behavior, invert: behavior === "Removed" }, BYTES],
});

const CLASSES: Readonly<Record<string, { normalizers: object[]; words: object; model?: object }>> = {
  CLIPTokenizer: {
    normalizers: [{ type: "NFC" }, { type: "Lowercase" }],
    words: words(String.raw`${CONTRACTIONS}|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+`, "Removed"),
    model: { end_of_word_suffix: "</w>", unk_token: "<|endoftext|>" },
  },
  Qwen2Tokenizer: {
    normalizers: [{ type: "NFC" }],
    words: words(
      String.raw`(?i:${CONTRACTIONS})|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
      "Isolated",
    ),
  },
};

const stepsOf = ({ tokenizer_class: name }: JsonObject): (typeof CLASSES)[string] | undefined =>
  Object.entries(CLASSES).find(([it]) => name === it || name === `${it}Fast`)?.[1];

/** Whether the class that tokenizer_config.json names can do without tokenizer.json. */
export const isVocabularyEnough = (config: JsonObject): boolean => stepsOf(config) !== undefined;

/** A byte-level token is spelt without white space. */
function pairsIn(merges: string): string[][] {
  if (merges.trim() === "") throw formatError("merges.txt is empty");
  return merges.split(/\r\n?|\n/).flatMap((line, i) => {
    if (line.trim() === "" || line.startsWith("#version")) return [];
    const pair = line.trim().split(/\s+/);
    if (pair.length === 2) return [pair];
    throw formatError(`line ${i + 1} of merges.txt is ${show(line)}; expected two tokens`);
  });
}

/** What tokenizer.json would hold, but for the tokens that go around a text. */
export function definitionFromVocabulary(config: JsonObject, vocab: JsonObject, merges: string): JsonObject {
  const [steps, added] = [stepsOf(config), config.added_tokens_decoder];
  return {
    added_tokens: Object.entries(isRecord(added) ? added : {}).map(([id, token]) => ({
      ...(token as object),
      id: Number(id),
    })),
    normalizer: { type: "Sequence", normalizers: steps?.normalizers },
    pre_tokenizer: steps?.words,
    ...{ post_processor: null, decoder: BYTES },
    model: {
      type: "BPE",
      vocab,
      merges: pairsIn(merges),
      ...steps?.model,
    },
  };
}
