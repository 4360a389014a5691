import { z } from "zod";

const positive = z.number().positive();
const common = {
  rope_theta: positive,
  partial_rotary_factor: positive.max(1),
  // For text, mRoPE's three positions are equal, which makes it plain RoPE however the columns are shared out.
  mrope_section: z.unknown().optional(),
  mrope_interleaved: z.unknown().optional(),
};

export const ROPE_TYPES: readonly unknown[] = ["default", "linear", "llama3"];

/** transformers' `rope_parameters`. Any other key would change the angles, so it is refused. */
export const ropeParameters = z.discriminatedUnion("rope_type", [
  z.strictObject({ ...common, rope_type: z.literal("default") }),
  z.strictObject({ ...common, rope_type: z.literal("linear"), factor: positive }),
  z
    .strictObject({
      ...common,
      rope_type: z.literal("llama3"),
      factor: positive,
      low_freq_factor: positive,
      high_freq_factor: positive,
      original_max_position_embeddings: positive,
    })
    .refine((it) => it.high_freq_factor > it.low_freq_factor, "high_freq_factor must exceed low_freq_factor"),
]);

type RopeParameters = z.infer<typeof ropeParameters>;

function scaled(frequency: number, rope: RopeParameters): number {
  if (rope.rope_type === "default") return frequency;
  if (rope.rope_type === "linear") return frequency / rope.factor;
  // Pairs that turn often within the trained context keep their speed, slow ones are stretched, and the rest blend.
  const turns = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
  const blend = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
  const kept = Math.min(Math.max(blend, 0), 1);
  return frequency * (kept + (1 - kept) / rope.factor);
}

/** The angle for each position of each pair of columns, rounded where transformers' FP32 arithmetic rounds. */
export function ropeFrequencies(rope: RopeParameters, columns: number): number[] {
  return Array.from({ length: columns / 2 }, (_, i) =>
    scaled(Math.fround(1 / Math.fround(rope.rope_theta ** Math.fround((2 * i) / columns))), rope),
  );
}
