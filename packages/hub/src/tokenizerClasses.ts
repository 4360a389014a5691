// What the `tokenizer_class` of tokenizer_config.json adds to the files, as in transformers.
import { formatError, show } from "@warpfuse/core/kit";
import type { Definition, Step, TokenizerConfig } from "./tokenizerFiles.ts";

interface TokenizerClass {
  /** The named tokens that a config may leave out. */
  readonly tokens: Readonly<Record<string, string>>;
  /** The steps that the class and its settings put in place of tokenizer.json's. */
  steps?(config: TokenizerConfig, stored: Definition): Partial<Definition>;
  /** What tokenizer.json would hold, where the class is also published as vocab.json and merges.txt. */
  readonly implied?: Omit<Definition, "added_tokens">;
}

const BYTES = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: false };
const CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d";
const END_OF_TEXT = "<|endoftext|>";

export const preTokenizers = (...steps: Step[]): Step => ({ type: "Sequence", pretokenizers: steps });
export const normalizers = (...steps: Step[]): Step => ({ type: "Sequence", normalizers: steps });
export const split = (pattern: string, behavior: string): Step => ({
  type: "Split",
  pattern: { Regex: pattern },
  behavior,
  invert: behavior === "Removed",
});
const metaspace = (scheme: string, splits: boolean): Step => ({
  type: "Metaspace",
  replacement: "▁",
  prepend_scheme: scheme,
  split: splits,
});
const partsOf = (step: Step | null | undefined): Step[] =>
  [step?.pretokenizers ?? step?.normalizers ?? step].flat().filter(Boolean) as Step[];

/** The file's own rule for words stays, since the model was trained with it: SmolLM2's splits digits, GPT-2's does not. */
function byteLevelSteps({ add_prefix_space }: TokenizerConfig, stored: Definition): Partial<Definition> {
  if (add_prefix_space == null) return {};
  const steps = partsOf(stored.pre_tokenizer).map((it) => (it.type === "ByteLevel" ? { ...it, add_prefix_space } : it));
  return { pre_tokenizer: preTokenizers(...steps) };
}

/** An old tokenizer.json puts a space after every control token, which only `legacy` models were trained with. */
function llamaSteps({ add_prefix_space, legacy }: TokenizerConfig, stored: Definition): Partial<Definition> {
  // Some byte-level vocabularies name this class too.
  if (partsOf(stored.pre_tokenizer).some((it) => it.type === "ByteLevel")) return {};
  const hasPrefix = add_prefix_space ?? true;
  const decoders = [
    { type: "Replace", pattern: { String: "▁" }, content: " " },
    { type: "ByteFallback" },
    { type: "Fuse" },
    { type: "Strip", content: " ", start: hasPrefix ? 1 : 0, stop: 0 },
  ];
  return {
    normalizer: null,
    pre_tokenizer: metaspace(hasPrefix ? (legacy ? "always" : "first") : "never", false),
    decoder: { type: "Sequence", decoders },
  };
}

function qwen(letter: string): TokenizerClass {
  const words = String.raw`[^\r\n\p{L}\p{N}]?[${letter}]+|\p{N}| ?[^\s${letter}\p{N}]+[\r\n]*`;
  const pattern = String.raw`(?i:${CONTRACTIONS})|${words}|\s*[\r\n]+|\s+(?!\S)|\s+`;
  return {
    tokens: { eos_token: END_OF_TEXT, pad_token: END_OF_TEXT, unk_token: END_OF_TEXT },
    steps: byteLevelSteps,
    implied: {
      normalizer: { type: "NFC" },
      pre_tokenizer: preTokenizers(split(pattern, "Isolated"), BYTES),
      decoder: BYTES,
      model: {},
    },
  };
}

const CLASSES = new Map(
  Object.entries<TokenizerClass>({
    CLIPTokenizer: {
      tokens: { bos_token: "<|startoftext|>", eos_token: END_OF_TEXT, pad_token: END_OF_TEXT, unk_token: END_OF_TEXT },
      implied: {
        normalizer: normalizers({ type: "NFC" }, { type: "Lowercase" }),
        pre_tokenizer: preTokenizers(
          split(String.raw`${CONTRACTIONS}|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+`, "Removed"),
          BYTES,
        ),
        decoder: BYTES,
        model: { end_of_word_suffix: "</w>", unk_token: END_OF_TEXT },
      },
    },
    GPT2Tokenizer: {
      tokens: { bos_token: END_OF_TEXT, eos_token: END_OF_TEXT, unk_token: END_OF_TEXT },
      steps: byteLevelSteps,
    },
    LlamaTokenizer: { tokens: { bos_token: "<s>", eos_token: "</s>", unk_token: "<unk>" }, steps: llamaSteps },
    Qwen2Tokenizer: qwen(String.raw`\p{L}`),
    Qwen3_5Tokenizer: qwen(String.raw`\p{L}\p{M}`),
    T5Tokenizer: {
      tokens: { eos_token: "</s>", pad_token: "<pad>", unk_token: "<unk>" },
      // SentencePiece drops the space around a text and between its words, some of which tokenizer.json would keep.
      steps: (_, stored) => ({
        normalizer: partsOf(stored.normalizer).find((it) => it.type === "Precompiled"),
        pre_tokenizer: preTokenizers({ type: "WhitespaceSplit" }, metaspace("always", true)),
      }),
    },
  }),
);

export const classOf = (config: TokenizerConfig): TokenizerClass | undefined =>
  CLASSES.get(config.tokenizer_class?.replace(/Fast$/, "") ?? "");

/** The pairs of merges.txt. A byte-level token is spelt without white space. */
export function pairsIn(merges: string): string[][] {
  if (merges.trim() === "") throw formatError("merges.txt is empty");
  return merges.split(/\r\n?|\n/).flatMap((line, i) => {
    if (line.trim() === "" || line.startsWith("#version")) return [];
    const pair = line.trim().split(/\s+/);
    if (pair.length === 2) return [pair];
    throw formatError(`line ${i + 1} of merges.txt is ${show(line)}; expected two tokens`);
  });
}
