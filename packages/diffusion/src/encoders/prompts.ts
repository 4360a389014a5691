// From a prompt's text to tokens.
import { formatError, warn } from "@warpfuse/core/kit";
import type { Tokenizer } from "@warpfuse/hub";

export function namedToken(tokenizer: Tokenizer, name: "startToken" | "endToken" | "padToken"): number {
  const id = tokenizer[name];
  if (id !== undefined) return id;
  throw formatError(
    `tokenizer_config.json names no ${{ startToken: "bos", endToken: "eos", padToken: "pad" }[name]}_token of the vocabulary`,
  );
}

/** The control tokens of Qwen's chats. */
export function chatTokens(
  tokenizer: Tokenizer,
): Record<"turn" | "turnEnd" | "imageStart" | "imagePad" | "imageEnd", number> {
  function control(name: string): number {
    const id = tokenizer.idOf(`<|${name}|>`);
    if (id !== undefined) return id;
    throw formatError(`the tokenizer lacks <|${name}|>`);
  }
  return {
    turn: control("im_start"),
    turnEnd: control("im_end"),
    imageStart: control("vision_start"),
    imagePad: control("image_pad"),
    imageEnd: control("vision_end"),
  };
}

/** As many of `ids` as `reader` has room for, with a warning if that is not all. */
export function cut(ids: readonly number[], room: number, reader: string): number[] {
  if (ids.length > room) warn(`The prompt has ${ids.length} tokens, and ${reader} reads only the first ${room}.`);
  return ids.slice(0, room);
}

export interface Frame {
  /** For the warning. */
  readonly reader: string;
  readonly length: number;
  readonly before?: readonly number[];
  readonly after?: readonly number[];
}

/** `ids` within their frame, cut or padded to its length. The mask is 0 for padding. */
export function framed(
  tokenizer: Tokenizer,
  ids: readonly number[],
  { reader, length, before = [], after = [] }: Frame,
): Record<"ids" | "mask", number[]> {
  const room = length - before.length - after.length;
  const own = [...before, ...cut(ids, room, reader), ...after];
  const padded = (values: number[], filler: number): number[] => {
    const padding = Array(length - values.length).fill(filler);
    return tokenizer.padsLeft ? [...padding, ...values] : [...values, ...padding];
  };
  return {
    ids: padded(own, namedToken(tokenizer, "padToken")),
    mask: padded(
      own.map(() => 1),
      0,
    ),
  };
}

const QUOTED = /('[^']*'|"[^"]*"|‘[^‘’]*’|“[^“”]*”)/;

/** The pieces that LongCat tokenises apart: what is quoted goes character by character, so that it can be drawn. */
export function piecesOf(prompt: string): string[] {
  const withoutApostrophes = prompt.replace(/(?<![a-z])([a-z]+)'([a-z]+)/gi, "$1_$2");
  let end = 0;
  return withoutApostrophes.split(QUOTED).flatMap(({ length }, i) => {
    end += length;
    const piece = prompt.slice(end - length, end);
    return i % 2 ? [...piece] : length > 0 ? [piece] : [];
  });
}
