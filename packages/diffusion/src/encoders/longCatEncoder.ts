import { scope } from "@warpfuse/core";
import {
  fitted,
  qwen25TowerPass,
  qwen25TowerTable,
  readProcessor,
  readQwen25TowerConfig,
  resized,
} from "@warpfuse/vision";
import type { Half } from "../models/networks.ts";
import type { TransformerConfig } from "../models/transformerConfig.ts";
import { type Grid, gridPositions } from "../pipeline/Grid.ts";
import { type EncoderFiles, expectWidth, openPart, type PromptEncoder } from "./PromptEncoder.ts";
import { numbered } from "./parts.ts";
import { chatTokens, framed, piecesOf } from "./prompts.ts";
import { readQwenTextConfig } from "./qwenConfig.ts";
import { type QwenPrompt, qwenTextPass, qwenTextTable } from "./qwenText.ts";

/** The system messages that LongCat was trained with. What its templates put after the prompt is never read. */
const FOR_MAKING =
  "As an image captioning expert, generate a descriptive text prompt based on an image content, suitable for input " +
  "to a text-to-image model.";
const FOR_EDITING =
  "As an image editing expert, first analyze the content and attributes of the input image(s). Then, based on the " +
  "user's editing instructions, clearly and precisely determine how to modify the given image(s), ensuring that " +
  "only the specified parts are altered and all other aspects remain consistent with the original(s).";

/** Where transformers 4.57.1 puts all padding. LongCat attends to its states, and its authors pin that version. */
const PADDING_POSITION = 1;

/** Text counts up on all three axes. An image's tokens, from `first` on, have their rows and columns. */
function positionsOf(mask: readonly number[], image?: { first: number; grid: Grid }): number[][] {
  const { first = 0, grid = { rows: 0, columns: 0 } } = image ?? {};
  let next = first + Math.max(grid.rows, grid.columns);
  return [
    ...numbered(first, (i) => [i, i, i]),
    ...gridPositions(grid, first, first),
    ...mask.slice(first + grid.rows * grid.columns).map((isText) => Array(3).fill(isText ? next++ : PADDING_POSITION)),
  ];
}

/** Qwen2.5-VL gives LongCat the states of the prompt's tokens, and for an edit those of the image before them. */
export async function longCatEncoder(
  files: EncoderFiles,
  { textWidth }: TransformerConfig,
  edits: boolean,
): Promise<PromptEncoder> {
  const json = await files.config("text_encoder");
  const config = readQwenTextConfig(json);
  const visionConfig = edits ? readQwen25TowerConfig(json.vision_config, "text_encoder/config.json") : undefined;
  expectWidth("text_encoder", config.width, textWidth);
  if (visionConfig) expectWidth("its vision tower", visionConfig.outWidth, textWidth);
  const processor =
    visionConfig &&
    readProcessor(
      await files.imageProcessor("text_processor"),
      visionConfig,
      "text_processor/preprocessor_config.json",
    );
  const tokenizer = await files.tokenizer("tokenizer");
  const { turn, turnEnd, imageStart, imagePad, imageEnd } = chatTokens(tokenizer);
  const text = (it: string): number[] => tokenizer.encodeText(it);
  const opening = [
    turn,
    ...text(`system\n${edits ? FOR_EDITING : FOR_MAKING}`),
    turnEnd,
    ...text("\n"),
    turn,
    ...text("user\n"),
  ];
  const { source, table } = await openPart(
    files,
    "text_encoder",
    (stored) => ({
      decoder: qwenTextTable(config, stored),
      tower: visionConfig && qwen25TowerTable(visionConfig, stored),
    }),
    edits ? /^lm_head\./ : /^lm_head\.|^(model\.)?visual\./,
  );

  function promptOf(own: Record<"ids" | "mask", number[]>, grid?: Grid, rows?: Half): QwenPrompt {
    const before = [...opening, ...(rows ? [imageStart, ...Array(rows.shape[1]).fill(imagePad), imageEnd] : [])];
    const ids = [...before, ...own.ids];
    const first = opening.length + 1;
    const mask = [...before.map(() => 1), ...own.mask];
    return {
      ids,
      mask,
      positions: positionsOf(mask, grid && { first, grid }),
      images: rows ? [{ first, features: rows }] : [],
    };
  }

  return async (job) => {
    const { memory, prompts, tokens, own } = job;
    const image = job.images.at(0);
    const half = image && (await resized(image, { width: image.width / 2, height: image.height / 2 }, "lanczos3"));
    const picture = half && processor && (await fitted(half, processor));
    using rows =
      picture &&
      processor &&
      visionConfig &&
      table.tower &&
      (await memory.run({ source, table: table.tower }, qwen25TowerPass(visionConfig, processor, picture), job));
    using features = rows?.reshape([1, ...rows.shape]);
    const texts: Half[] = [];
    for (const prompt of prompts) {
      const ids = framed(tokenizer, piecesOf(prompt).flatMap(text), { reader: "the text encoder", length: tokens });
      using all = await memory.run(
        { source, table: table.decoder },
        qwenTextPass(config, promptOf(ids, picture?.grid, features)),
        job,
      );
      texts.push(
        own(scope(() => all.narrow(0, opening.length, all.shape[0] - opening.length).reshape([1, -1, textWidth]))),
      );
    }
    return { texts };
  };
}
