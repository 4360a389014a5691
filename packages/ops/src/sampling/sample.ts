import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, shapeError } from "@warpfuse/core/kit";
import { FLOAT } from "../floats.ts";
import { expectBelow, expectRowsOf, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";
import { ADJUSTMENTS, adjusted, checkAdjustments } from "./adjustments.ts";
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
  /** `[B]`: each row's own row of `counts`. A negative one has no penalties and no update. */
  readonly slots?: Tensor<"int32"> | undefined;
  /**
   * `[B, D]`: tokens that follow the counted ones. A sequence then has R rows of logits, at most D + 1, at consecutive
   * positions. The last follows all the drafts, and each before it one fewer. `counts` is left to `acceptDrafts`.
   */
  readonly drafts?: Tensor<"int32"> | undefined;
  /** `[N, V]`: numbers to add to the logits. */
  readonly biases?: Tensor<"float32"> | undefined;
  /** `[B]`: each sequence's row of `biases`. A negative one adds nothing. */
  readonly biasRows?: Tensor<"int32"> | undefined;
  /** `[M, ceil(V / 32)]`: token `id` may be chosen if bit `id % 32` of word `floor(id / 32)` is set. */
  readonly masks?: Tensor<"int32"> | undefined;
  /** For each row of logits, its row of `masks`. A negative one allows every token. */
  readonly maskRows?: Tensor<"int32"> | undefined;
}

export interface Sample extends OpMembers<SampleInputs, CommonOptions<Tensor<"int32">>> {
  (inputs: SampleInputs, options?: CommonOptions<Tensor<"int32">>): Tensor<"int32">;
}

const GROUP_TOKENS = 256;
const GROUPS_PER_BLOCK = 8;
const WORDS_PER_SUMMARY = 3;

/** The kernel adds probabilities as 64-bit integers with 40 bits of fraction. */
const MOST_TOKENS = 2 ** 23;

/** One token for each row of logits: after mask, bias, penalties, temperature, top-k, top-p and min-p, in that order. */
export const sample: Sample = defineOp({
  name: "sample",
  inputs: {
    logits: FLOAT,
    settings: { dtypes: ["float32"] },
    seeds: { dtypes: ["int64"] },
    positions: INDEX,
    ...COUNTS,
    drafts: { ...INDEX, optional: true },
    ...ADJUSTMENTS,
  },
  options: {},
  knobs: {},
  kernels,

  check({ logits, settings, seeds, positions, counts, slots, drafts, ...adjustments }) {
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
    checkAdjustments(adjustments, sequences, logits.shape);
    return { out: { dtype: "int32", shape: [rows] } };
  },

  checkIndices({ counts, biases, masks }, read) {
    if (counts) checkSlots(counts, read("slots"));
    if (biases) expectBelow("biasRows", read("biasRows"), biases.shape[0]);
    if (masks) expectBelow("maskRows", read("maskRows"), masks.shape[0]);
  },

  findFault({ counts, slots, biases, biasRows, masks, maskRows }) {
    expectRowsOf(counts, "slots", slots);
    expectRowsOf(biases, "biasRows", biasRows);
    expectRowsOf(masks, "maskRows", maskRows);
  },

  plan({ inputs, results: { out } }, planner) {
    const { logits, settings, seeds, positions, counts = null, slots = null, drafts = null } = inputs;
    const { biases = null, biasRows = null, masks = null, maskRows = null } = inputs;
    const [rows, vocabulary] = logits.shape;
    const groups = ceilDiv(vocabulary, GROUP_TOKENS);
    const params = {
      logits: planner.matrix(logits, 1),
      settings: planner.matrix(settings),
      seeds,
      positions,
      counts,
      slots,
      drafts,
      biases: biases && planner.matrix(biases, 1),
      biasRows,
      masks: masks && planner.matrix(masks, 1),
      maskRows,
      out,
      summaries: planner.scratch("summaries", [rows, groups, WORDS_PER_SUMMARY], "int64"),
      vocabulary,
      groups,
      slotCount: counts?.shape[0] ?? 0,
      biasCount: biases?.shape[0] ?? 0,
      maskCount: masks?.shape[0] ?? 0,
      width: rows / seeds.shape[0] || 1,
      pending: drafts?.shape[1] ?? 0,
      isCounting: drafts ? 0 : 1,
      pastEnd: planner.faultFlag("slots, biasRows and maskRows must be below the numbers of their tables' rows"),
    };
    return soleProgram(
      "groups",
      { kernel: `sample.summarise.${logits.dtype}`, grid: [rows, ceilDiv(groups, GROUPS_PER_BLOCK)], params },
      { kernel: `sample.choose.${logits.dtype}`, grid: [rows], params },
    );
  },

  reference({ inputs, results: { out } }) {
    const { logits, settings, seeds, positions, drafts } = inputs;
    const seedWords = new Uint32Array(Uint8Array.from(seeds.readBytes()).buffer);
    const firsts = positions.read();
    const width = logits.shape[0] / firsts.length;
    const tokens = new Float64Array(logits.shape[0]).map((_, row) => {
      const n = Math.floor(row / width);
      const t = row % width;
      const memory = countsAt(inputs, n);
      const entries = memory?.read();
      const pending = drafts?.select(0, n).read() ?? [];
      if (entries) for (const draft of pending.slice(0, pending.length - (width - 1 - t))) entries[draft]++;
      const noise = gumbelNoise(seedWords[2 * n], seedWords[2 * n + 1], firsts[n] + t);
      const values = adjusted(logits.select(0, row).read(), inputs, n, row);
      const token = chooseToken(values, settings.select(0, n).read(), entries, noise);
      if (!drafts) addCount(memory, token);
      return token;
    });
    out.write(tokens);
  },
});
