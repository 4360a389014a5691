import { WarpfuseError } from "@warpfuse/core";
import { formatError, isRecord, type JsonObject, show } from "@warpfuse/core/kit";
import { readRopeScaling } from "@warpfuse/ops";

export interface Rope {
  readonly frequencies: number[];
  readonly gain: number;
  /** The positions that YaRN reaches; else 0. */
  readonly context: number;
}

const ORIGINAL = "original_max_position_embeddings";

function turnedColumns(share: unknown, headColumns: number, mayBePartial: boolean): number {
  if (typeof share !== "number" || share > 1 || (share < 1 && !mayBePartial)) {
    throw formatError(`partial_rotary_factor is ${show(share)}, which is not supported`);
  }
  const columns = Math.floor(headColumns * share);
  if (columns > 0 && columns % 16 === 0) return columns;
  throw formatError(`partial_rotary_factor turns ${columns} columns, but must turn a multiple of 16`);
}

/** The angle for each position of each pair of columns, rounded where transformers' FP32 arithmetic rounds. */
function plainFrequencies(theta: number, columns: number): number[] {
  return Array.from({ length: columns / 2 }, (_, i) =>
    Math.fround(1 / Math.fround(theta ** Math.fround((2 * i) / columns))),
  );
}

/** Reads `rope_parameters`, or the older `rope_scaling` and `rope_theta`. */
export function readRope(text: JsonObject, headColumns: number, mayBePartial: boolean): Rope {
  const name = text.rope_scaling == null ? "rope_parameters" : "rope_scaling";
  const given = text[name] ?? {};
  if (!isRecord(given)) throw formatError(`${name} must be an object, but is ${show(given)}`);
  // mRoPE is read with the vision tower. For text its three positions are equal, which makes it plain RoPE.
  const { mrope_section, mrope_interleaved, partial_rotary_factor, ...scaling } = given;
  const columns = turnedColumns(partial_rotary_factor ?? text.partial_rotary_factor ?? 1, headColumns, mayBePartial);
  scaling.rope_theta ??= text.rope_theta;
  if (["llama3", "yarn"].some((it) => it === (scaling.rope_type ?? scaling.type))) {
    scaling[ORIGINAL] = text[ORIGINAL] ?? scaling[ORIGINAL] ?? text.max_position_embeddings;
  }
  try {
    const { theta = 10_000, gain, context = 0, frequencies } = readRopeScaling(scaling, name);
    const rope = { frequencies: frequencies(plainFrequencies(theta, columns), theta), gain, context };
    if (Float32Array.of(gain, ...rope.frequencies).every(Number.isFinite)) return rope;
    throw formatError(`with a rope_theta of ${theta}, ${name} gives numbers beyond FP32: ${show(given)}`);
  } catch (error) {
    throw error instanceof WarpfuseError ? formatError(error.message) : error;
  }
}
