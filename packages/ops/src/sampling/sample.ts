import {
  type CommonOptions,
  defineOp,
  type FloatDType,
  type OpMembers,
  type Tensor,
  WarpfuseError,
} from "@warpfuse/core";
import { ceilDiv, expectDims, shapeError } from "@warpfuse/core/kit";
import { FLOAT } from "../floats.ts";
import { expectBelow, expectDistinct, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";
import { chooseToken } from "./chooseToken.ts";
import { gumbelNoise } from "./gumbelNoise.ts";
import { SETTINGS_PER_ROW } from "./samplingSettings.ts";

export interface SampleInputs {
  /** `[B, V]` */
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
}

export interface Sample extends OpMembers<SampleInputs, CommonOptions<Tensor<"int32">>> {
  (inputs: SampleInputs, options?: CommonOptions<Tensor<"int32">>): Tensor<"int32">;
}

const [GROUP_TOKENS, GROUPS_PER_BLOCK, WORDS_PER_SUMMARY] = [256, 8, 3];

/** The kernel adds probabilities as 64-bit integers with 40 bits of fraction. */
const MOST_TOKENS = 2 ** 23;

/** One token for each row of logits, `[B]`: after penalties, temperature, top-k, top-p and min-p, in that order. */
export const sample: Sample = defineOp({
  name: "sample",
  inputs: {
    logits: FLOAT,
    settings: { dtypes: ["float32"] },
    seeds: { dtypes: ["int64"] },
    positions: INDEX,
    counts: { ...INDEX, optional: true, mutable: true },
    slots: { ...INDEX, optional: true },
  },
  options: {},
  knobs: {},
  kernels,

  check({ logits, settings, seeds, positions, counts, slots }) {
    expectDims("logits", logits, ["B", "V"]);
    const [rows, vocabulary] = logits.shape;
    if (vocabulary === 0 || vocabulary > MOST_TOKENS) {
      throw shapeError(`logits must have from 1 to ${MOST_TOKENS} columns, but has ${vocabulary}`);
    }
    expectDims("settings", settings, [rows, SETTINGS_PER_ROW]);
    for (const [name, it] of Object.entries({ seeds, positions, slots })) expectDims(name, it, [rows]);
    expectDims("counts", counts, ["P", vocabulary]);
    if (!counts !== !slots) throw new WarpfuseError("ERR_ARGUMENT", "counts and slots must be given together");
    return { out: { dtype: "int32", shape: [rows] } };
  },

  checkIndices({ counts }, read) {
    if (!counts) return;
    expectBelow("slots", read("slots"), counts.shape[0]);
    expectDistinct("slots", read("slots"));
  },

  plan({ inputs: { logits, settings, seeds, positions, counts = null, slots = null }, results: { out } }, planner) {
    const [rows, vocabulary] = logits.shape;
    const groups = ceilDiv(vocabulary, GROUP_TOKENS);
    const params = {
      ...{
        logits: planner.matrix(logits, 1),
        settings: planner.matrix(settings),
        seeds,
        positions,
        counts,
        slots,
        out,
      },
      summaries: planner.scratch("summaries", [rows, groups, WORDS_PER_SUMMARY], "int64"),
      ...{ vocabulary, groups, slotCount: counts?.shape[0] ?? 0 },
    };
    return soleProgram(
      "groups",
      { kernel: `sample.summarise.${logits.dtype}`, grid: [rows, ceilDiv(groups, GROUPS_PER_BLOCK)], params },
      { kernel: `sample.choose.${logits.dtype}`, grid: [rows], params },
    );
  },

  reference({ inputs: { logits, settings, seeds, positions, counts, slots }, results: { out } }) {
    const [seedWords, slotOf] = [new Uint32Array(Uint8Array.from(seeds.readBytes()).buffer), slots?.read()];
    const tokens = positions.read().map((position, row) => {
      const slot = slotOf?.[row] ?? -1;
      const memory = counts && slot >= 0 && slot < counts.shape[0] ? counts.select(0, slot) : undefined;
      const noise = gumbelNoise(seedWords[2 * row], seedWords[2 * row + 1], position);
      const token = chooseToken(logits.select(0, row).read(), settings.select(0, row).read(), memory?.read(), noise);
      const entry = memory?.narrow(0, token, 1);
      entry?.write(entry.read().map((it) => it + 1));
      return token;
    });
    out.write(tokens);
  },
});
