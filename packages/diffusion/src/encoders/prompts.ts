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
  if (ids.length > room) warn(`The prompt has ${ids.length} tokens, and ${reader} reads only the first ${room}.`);
  const own = [...before, ...ids.slice(0, room), ...after];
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
