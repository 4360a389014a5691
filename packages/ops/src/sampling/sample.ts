import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, shapeError } from "@warpfuse/core/kit";
import { FLOAT } from "../floats.ts";
import { INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";
import { chooseToken } from "./chooseToken.ts";
import { addCount, COUNTS, checkCounts, checkSlots, countsAt } from "./counts.ts";
import { gumbelNoise } from "./gumbelNoise.ts";
import { SETTINGS_PER_ROW } from "./samplingSettings.ts";

export interface SampleInputs {
  /** `[B, V]`; with `drafts`, `[B * R, V]`. */
  readonly logits: Tensor<FloatDType>;
  /** `[B, 8]`, each row from `samplingSettings`. */
  readonly settings: Tensor<"float32">;
  /** `[B]` */
  readonly seeds: Tensor<"int64">;
  /** `[B]`. With the seed, it decides a row's random numbers. */
  readonly positions: Tensor<"int32">;
  /** `[P, V]`: the penalties' memory, to which the chosen token is added. Without it no penalty applies. */
  readonly counts?: Tensor<"int32"> | undefined;
  /** `[B]`: each row's own row of `counts`. One outside it has no penalties and no update. */
  readonly slots?: Tensor<"int32"> | undefined;
  /**
   * `[B, D]`: tokens that follow the counted ones. A sequence then has R rows of logits, at most D + 1, at consecutive
   * positions. The last follows all the drafts, and each before it one fewer. `counts` is left to `acceptDrafts`.
   */
  readonly drafts?: Tensor<"int32"> | undefined;
}

export interface Sample extends OpMembers<SampleInputs, CommonOptions<Tensor<"int32">>> {
  (inputs: SampleInputs, options?: CommonOptions<Tensor<"int32">>): Tensor<"int32">;
}

const [GROUP_TOKENS, GROUPS_PER_BLOCK, WORDS_PER_SUMMARY] = [256, 8, 3];

/** The kernel adds probabilities as 64-bit integers with 40 bits of fraction. */
const MOST_TOKENS = 2 ** 23;

/** One token for each row of logits: after penalties, temperature, top-k, top-p and min-p, in that order. */
export const sample: Sample = defineOp({
  name: "sample",
  inputs: {
    logits: FLOAT,
    settings: { dtypes: ["float32"] },
    seeds: { dtypes: ["int64"] },
    positions: INDEX,
    ...COUNTS,
    drafts: { ...INDEX, optional: true },
  },
  options: {},
  knobs: {},
  kernels,

  check({ logits, settings, seeds, positions, counts, slots, drafts }) {
    expectDims("logits", logits, ["B", "V"]);
    const [rows, vocabulary] = logits.shape;
    if (vocabulary === 0 || vocabulary > MOST_TOKENS) {
      throw shapeError(`logits must have from 1 to ${MOST_TOKENS} columns, but has ${vocabulary}`);
    }
    expectDims("drafts", drafts, ["B", "D"]);
    const [sequences, pending] = drafts?.shape ?? [rows, 0];
    if (rows !== sequences && !(rows > 0 && rows % sequences === 0 && rows / sequences <= pending + 1)) {
      throw shapeError(`logits must have 1 to ${pending + 1} rows for each of ${sequences} sequences, but has ${rows}`);
    }
    expectDims("settings", settings, [sequences, SETTINGS_PER_ROW]);
    for (const [name, it] of Object.entries({ seeds, positions })) expectDims(name, it, [sequences]);
    checkCounts({ counts, slots }, sequences, vocabulary);
    return { out: { dtype: "int32", shape: [rows] } };
  },

  checkIndices: ({ counts }, read) => counts && checkSlots(counts, read("slots")),

  plan({ inputs, results: { out } }, planner) {
    const { logits, settings, seeds, positions, counts = null, slots = null, drafts = null } = inputs;
    const [rows, vocabulary] = logits.shape;
    const groups = ceilDiv(vocabulary, GROUP_TOKENS);
    const params = {
      ...{ logits: planner.matrix(logits, 1), settings: planner.matrix(settings) },
      ...{ seeds, positions, counts, slots, drafts, out },
      ...{ width: rows / seeds.shape[0] || 1, pending: drafts?.shape[1] ?? 0, isCounting: drafts ? 0 : 1 },
      summaries: planner.scratch("summaries", [rows, groups, WORDS_PER_SUMMARY], "int64"),
      ...{ vocabulary, groups, slotCount: counts?.shape[0] ?? 0 },
    };
    return soleProgram(
      "groups",
      { kernel: `sample.summarise.${logits.dtype}`, grid: [rows, ceilDiv(groups, GROUPS_PER_BLOCK)], params },
      { kernel: `sample.choose.${logits.dtype}`, grid: [rows], params },
    );
  },

  reference({ inputs, results: { out } }) {
    const { logits, settings, seeds, positions, drafts } = inputs;
    const [seedWords, firsts] = [new Uint32Array(Uint8Array.from(seeds.readBytes()).buffer), positions.read()];
    const width = logits.shape[0] / firsts.length;
    const tokens = new Float64Array(logits.shape[0]).map((_, row) => {
      const [n, t] = [Math.floor(row / width), row % width];
      const memory = countsAt(inputs, n);
      const [entries, pending] = [memory?.read(), drafts?.select(0, n).read() ?? []];
      if (entries) for (const draft of pending.slice(0, pending.length - (width - 1 - t))) entries[draft]++;
      const noise = gumbelNoise(seedWords[2 * n], seedWords[2 * n + 1], firsts[n] + t);
      const token = chooseToken(logits.select(0, row).read(), settings.select(0, n).read(), entries, noise);
      if (!drafts) addCount(memory, token);
      return token;
    });
    out.write(tokens);
  },
});
