import { WarpfuseError } from "@warpfuse/core";
import { expectKeys, isRecord, oneOf, unexpected } from "@warpfuse/core/kit";

/** A config's `rope_scaling` or `rope_parameters`, as it stands there. */
export type RopeScaling = Readonly<Record<string, unknown>>;

/** What a `RopeScaling` does, as transformers has it. */
export interface RopeStretch {
  /** Its `rope_theta`, if it has one. */
  readonly theta: number | undefined;
  /** Multiplies the cosines and sines. */
  readonly gain: number;
  /** Multiplies MLA's scores besides. */
  readonly scoreGain: number;
  /** The positions that it is meant to reach, where it says. */
  readonly context: number | undefined;
  /** The frequencies of a head's pairs, from the plain ones of `theta`. */
  frequencies(plain: readonly number[], theta: number): number[];
}

/** Reads a field that must be positive. */
type Positive = (key: string, fallback?: number) => number;
type Reader = (positive: Positive, config: RopeScaling, name: string) => Partial<RopeStretch>;

const ORIGINAL = "original_max_position_embeddings";

/** A frequency between its own, at a `share` of 0, and one `factor` times slower, at 1. */
function slowed(frequency: number, factor: number, share: number): number {
  const clamped = Math.min(Math.max(share, 0), 1);
  return frequency * (1 - clamped + clamped / factor);
}

const linear: Reader = (positive) => {
  const factor = positive("factor");
  return { frequencies: (plain) => plain.map((it) => it / factor) };
};

/** Pairs that turn often within the trained context keep their speed, slow ones are stretched, and the rest blend. */
const llama3: Reader = (positive, _, name) => {
  const [factor, low, high, original] = ["factor", "low_freq_factor", "high_freq_factor", ORIGINAL].map((it) =>
    positive(it),
  );
  if (high <= low) throw unexpected(`${name}.high_freq_factor`, "above low_freq_factor", high);
  const shareOf = (frequency: number): number => (high - (original * frequency) / (2 * Math.PI)) / (high - low);
  return { frequencies: (plain) => plain.map((it) => slowed(it, factor, shareOf(it))) };
};

/** The same, but blended by the pair's index, and with sharper attention. */
const yarn: Reader = (positive, config, name) => {
  const [factor, original] = [positive("factor"), positive(ORIGINAL)];
  const [fast, slow] = [positive("beta_fast", 32), positive("beta_slow", 1)];
  if (fast < slow) throw unexpected(`${name}.beta_fast`, "at least beta_slow", fast);
  const isTruncated = oneOf(true, false)(config.truncate, `${name}.truncate`);
  const [own, all] = ["mscale", "mscale_all_dim"].map((key) => (config[key] === 0 ? 0 : positive(key, 0)));
  const magnitude = (weight: number): number => 1 + 0.1 * weight * Math.log(Math.max(factor, 1));
  return {
    gain: positive("attention_factor", own && all ? magnitude(own) / magnitude(all) : magnitude(1)),
    scoreGain: magnitude(all) ** 2,
    context: Math.floor(factor * original),
    frequencies(plain, theta) {
      if (theta <= 1) throw unexpected("with YaRN, theta", "above 1", theta);
      const pairWith = (turns: number): number =>
        (plain.length * Math.log(original / (2 * Math.PI * turns))) / Math.log(theta);
      const first = Math.max(isTruncated ? Math.floor(pairWith(fast)) : pairWith(fast), 0);
      const last = Math.min(isTruncated ? Math.ceil(pairWith(slow)) : pairWith(slow), 2 * plain.length - 1);
      return plain.map((it, pair) => slowed(it, factor, (pair - first) / (last - first || 0.001)));
    },
  };
};

const KINDS: Readonly<Record<string, { readonly keys: readonly string[]; readonly read: Reader }>> = {
  default: { keys: [], read: () => ({}) },
  linear: { keys: ["factor"], read: linear },
  llama3: { keys: ["factor", "low_freq_factor", "high_freq_factor", ORIGINAL], read: llama3 },
  yarn: {
    // `finetuned` only tells how the model was trained.
    keys: [
      "factor",
      ORIGINAL,
      "beta_fast",
      "beta_slow",
      "truncate",
      "mscale",
      "mscale_all_dim",
      "attention_factor",
      "finetuned",
    ],
    read: yarn,
  },
};

/** Refuses any type or key that it does not apply. Null means no scaling. `name` is for messages. */
export function readRopeScaling(scaling: RopeScaling | null | undefined, name = "ropeScaling"): RopeStretch {
  const config = scaling ?? {};
  if (!isRecord(config)) throw unexpected(name, "an object", config);
  const { keys, read } =
    KINDS[oneOf(...Object.keys(KINDS))(config.rope_type ?? config.type ?? undefined, `${name}.rope_type`)];
  expectKeys(name, config, ["rope_type", "type", "rope_theta", "partial_rotary_factor", ...keys]);
  if ((config.partial_rotary_factor ?? 1) !== 1) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `${name}.partial_rotary_factor is not applied; leave it out, and give the columns that turn`,
    );
  }
  const positive: Positive = (key, fallback) => {
    const value = config[key];
    if (value == null && fallback !== undefined) return fallback;
    if (typeof value === "number" && value > 0 && value < Infinity) return value;
    throw unexpected(`${name}.${key}`, "a positive number", value);
  };
  const theta = config.rope_theta == null ? undefined : positive("rope_theta");
  return {
    theta,
    gain: 1,
    scoreGain: 1,
    context: undefined,
    frequencies: (plain) => [...plain],
    ...read(positive, config, name),
  };
}
