import type { TransformerConfig } from "../models/transformerConfig.ts";
import { CLIP_UNREAD, clipPass, clipTable, readClipConfig } from "./clip.ts";
import { type EncoderFiles, expectWidth, openPart, type PromptEncoder } from "./PromptEncoder.ts";
import { framed, namedToken } from "./prompts.ts";
import { readT5Config, T5_UNREAD, t5Pass, t5Table, t5Tokens } from "./t5.ts";

/** T5 gives Flux its text tokens, and CLIP one pooled row. */
export async function fluxEncoder(
  files: EncoderFiles,
  { textWidth, pooledWidth }: TransformerConfig,
): Promise<PromptEncoder> {
  const clipConfig = readClipConfig(await files.config("text_encoder"));
  const t5Config = readT5Config(await files.config("text_encoder_2"));
  expectWidth("text_encoder", clipConfig.width, pooledWidth);
  expectWidth("text_encoder_2", t5Config.width, textWidth);
  const forClip = await files.tokenizer("tokenizer");
  const forT5 = await files.tokenizer("tokenizer_2");
  const clipFrame = {
    reader: "CLIP",
    length: clipConfig.tokens,
    before: [namedToken(forClip, "startToken")],
    after: [namedToken(forClip, "endToken")],
  };
  const clip = await openPart(files, "text_encoder", (stored) => clipTable(clipConfig, stored), CLIP_UNREAD);
  const t5 = await openPart(files, "text_encoder_2", (stored) => t5Table(t5Config, stored), T5_UNREAD);

  return async (job) => {
    const { memory, tokens, own } = job;
    const [prompt] = job.prompts;
    const clipIds = framed(forClip, forClip.encodeText(prompt), clipFrame).ids;
    const t5Ids = t5Tokens(forT5, prompt, tokens);
    const pooled = own(await memory.run(clip, clipPass(clipConfig, clipIds), job));
    using text = await memory.run(t5, t5Pass(t5Config, t5Ids), job);
    return { texts: [own(text.reshape([1, ...text.shape]))], pooled };
  };
}
