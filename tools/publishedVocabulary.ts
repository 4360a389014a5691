import type { Vocabulary } from "../packages/grammar/dist/index.js";
import { openModelFolder } from "../packages/hub/dist/index.js";

/** The vocabulary of a model's folder or Hub id. Its weights are not downloaded. */
export async function publishedVocabulary(name: string): Promise<Vocabulary> {
  const folder = await openModelFolder(name);
  const tokenizer = await folder.tokenizer();
  const { vocab_size } = (folder.config.text_config ?? folder.config) as { vocab_size: number };
  return {
    tokens: Array.from({ length: vocab_size }, (_, id) => tokenizer.bytesOf(id)),
    stopTokens: tokenizer.endToken === undefined ? [] : [tokenizer.endToken],
    controlTokens: [...tokenizer.specialTokens],
  };
}
