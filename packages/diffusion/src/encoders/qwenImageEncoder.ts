import { scope } from "@warpfuse/core";
import { concat } from "@warpfuse/layers";
import { fitted, qwen3TowerPass, qwen3TowerTable, readProcessor, readQwen3TowerConfig } from "@warpfuse/vision";
import type { Half } from "../models/networks.ts";
import { type Grid, gridPositions } from "../pipeline/Grid.ts";
import { onWhite } from "../pipeline/pictures.ts";
import { type EncoderFiles, expectWidth, openPart, type PromptEncoder } from "./PromptEncoder.ts";
import { numbered } from "./parts.ts";
import { chatTokens, cut } from "./prompts.ts";
import { readQwen3TextConfig } from "./qwenConfig.ts";
import { type QwenPrompt, qwenTextPass, qwenTextTable } from "./qwenText.ts";

/** The system message that Qwen-Image was trained with. */
const INSTRUCTION = "Comprehend and analyze the provided prompt.";

/** What the tower made of a picture. */
interface Seen {
  readonly grid: Grid;
  readonly features: Half;
}

/** Text counts up on all three axes. A picture's tokens have their rows and columns. */
function promptOf(parts: readonly (readonly number[] | Seen)[], imagePad: number): QwenPrompt {
  let ids: number[] = [];
  let positions: number[][] = [];
  const images: QwenPrompt["images"][number][] = [];
  let next = 0;
  for (const part of parts) {
    if ("grid" in part) {
      const { rows, columns } = part.grid;
      images.push({ first: ids.length, features: part.features });
      ids = ids.concat(numbered(rows * columns, () => imagePad));
      positions = positions.concat(gridPositions(part.grid, next, next));
      next += Math.max(rows, columns);
    } else {
      ids = ids.concat(part);
      positions = positions.concat(part.map(() => Array(3).fill(next++)));
    }
  }
  return { ids, positions, images, mask: ids.map(() => 1) };
}

/** The states from `start` on, without those of the pictures, for which the transformer has their latents. */
function textRows(states: Half, start: number, { images }: QwenPrompt): Half[] {
  const starts = [start, ...images.map(({ first, features }) => first + features.shape[1])];
  return starts.map((it, i) => states.narrow(0, it, (images[i]?.first ?? states.shape[0]) - it));
}

/** Qwen3-VL reads the references and the prompt as a user's turn. Qwen-Image takes its states before the last norm. */
export async function qwenImageEncoder(files: EncoderFiles, textWidth: number): Promise<PromptEncoder> {
  const json = await files.config("text_encoder");
  const config = readQwen3TextConfig(json);
  const towerConfig = readQwen3TowerConfig(json.vision_config, "text_encoder/config.json");
  expectWidth("text_encoder", config.width, textWidth);
  expectWidth("its vision tower", towerConfig.outWidth, textWidth);
  const settings = await files.imageProcessor("processor");
  const processor = readProcessor(settings, towerConfig, "processor/preprocessor_config.json");
  const tokenizer = await files.tokenizer("processor");
  const { turn, turnEnd, imageStart, imagePad, imageEnd } = chatTokens(tokenizer);
  const text = (it: string): number[] => tokenizer.encodeText(it);
  const opening = [turn, ...text(`system\n${INSTRUCTION}`), turnEnd, ...text("\n")];
  const closing = [turnEnd, ...text("\n"), turn, ...text("assistant\n")];
  const { source, table } = await openPart(
    files,
    "text_encoder",
    (stored) => ({ decoder: qwenTextTable(config, stored), tower: qwen3TowerTable(towerConfig, stored) }),
    /^lm_head\./,
  );

  function turnOf(prompt: string, pictures: readonly Seen[], tokens: number): QwenPrompt {
    const shown = pictures.flatMap((it, i) => [
      [...text(`${i === 0 ? "user\n" : " "}<image${i + 1}>`), imageStart],
      it,
      [imageEnd],
    ]);
    // The prompt's first characters may join the text before it in one token.
    const lead = pictures.length === 0 ? "user\n" : "";
    const ids = text(lead + (prompt || " "));
    const { length } = text(lead);
    const own = [...ids.slice(0, length), ...cut(ids.slice(length), tokens, "the text encoder")];
    return promptOf([opening, [turn], ...shown, own, closing], imagePad);
  }

  return async (job) => {
    const { memory, prompts, tokens, own } = job;
    const pictures: Seen[] = [];
    try {
      for (const image of job.images) {
        const picture = await fitted(await onWhite(image), processor);
        const pass = qwen3TowerPass(towerConfig, processor, picture);
        pictures.push({ grid: picture.grid, features: await memory.run({ source, table: table.tower }, pass, job) });
      }
      const texts: Half[] = [];
      const places: number[] = [];
      for (const prompt of prompts) {
        const whole = turnOf(prompt, pictures, tokens);
        using states = await memory.run({ source, table: table.decoder }, qwenTextPass(config, whole), job);
        const kept = scope(() => {
          const runs = textRows(states, opening.length, whole);
          for (const i of pictures.keys()) places[i] = (places[i - 1] ?? 0) + runs[i].shape[0];
          return concat(runs, 0).reshape([1, -1, textWidth]);
        });
        texts.push(own(kept));
      }
      return { texts, places };
    } finally {
      for (const { features } of pictures) features.dispose();
    }
  };
}
