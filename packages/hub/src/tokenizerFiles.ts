// What is read of tokenizer.json and tokenizer_config.json. The native library checks the steps and the model.
import { z } from "zod";

const ID = z.int32().min(0);
const FLAG = z.boolean().default(false);

export const ADDED_TOKEN = z
  .object({
    content: z.string(),
    special: FLAG,
    single_word: FLAG,
    lstrip: FLAG,
    rstrip: FLAG,
    normalized: z.boolean().optional(),
  })
  .transform((it) => ({ ...it, normalized: it.normalized ?? !it.special }));
export type AddedToken = z.infer<typeof ADDED_TOKEN>;

const STEP = z.looseObject({ type: z.string() });
export type Step = z.infer<typeof STEP>;

export const VOCABULARY = z.record(z.string(), ID);

/** Its `truncation` and `padding` are left out, as transformers applies them only on request. */
export const DEFINITION = z.object({
  added_tokens: z.array(ADDED_TOKEN).default([]),
  normalizer: STEP.nullish(),
  pre_tokenizer: STEP.nullish(),
  post_processor: STEP.nullish(),
  decoder: STEP.nullish(),
  model: z.looseObject({}),
});
export type Definition = z.infer<typeof DEFINITION>;

/** A token that the config names is a string, or an object with its flags. */
export const NAMED_TOKEN = z.preprocess(
  (it) => ({ ...(typeof it === "object" ? it : { content: it }), special: true }),
  ADDED_TOKEN,
);

const MORE_TOKENS = z.union([z.array(NAMED_TOKEN), z.record(z.string(), NAMED_TOKEN)]).nullish();

export const TOKENIZER_CONFIG = z.looseObject({
  tokenizer_class: z.string().nullish(),
  added_tokens_decoder: z.record(z.string().regex(/^\d+$/), ADDED_TOKEN).nullish(),
  additional_special_tokens: MORE_TOKENS,
  extra_special_tokens: MORE_TOKENS,
  add_prefix_space: z.boolean().nullish(),
  legacy: z.boolean().nullish(),
  padding_side: z.enum(["left", "right"]).nullish(),
  split_special_tokens: z.literal(false, "expected false, because a chat template writes special tokens").nullish(),
});
export type TokenizerConfig = z.infer<typeof TOKENIZER_CONFIG>;
