import { type CommonOptions, defineOp, type OpMembers, type Results, type Tensor } from "@warpfuse/core";
import { expectDims, type HostTensor, shapeError } from "@warpfuse/core/kit";
import { expectBelow, expectRowsOf, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { addCount, COUNTS, checkCounts, checkSlots, countsAt } from "../sampling/counts.ts";
import { expectFew, threadForEach } from "./threadForEach.ts";

export interface AcceptDraftsInputs {
  /** `[B, W]`: the model's own choice after each sequence's last token, and after each draft. */
  readonly sampled: Tensor<"int32">;
  /** `[B, W - 1]` */
  readonly drafts: Tensor<"int32">;
  /** `[B]`: each sequence's tokens, without the drafts. 0 is padding. */
  readonly lengths: Tensor<"int32">;
  /** `[B]`: the length at which a sequence ends. */
  readonly limits: Tensor<"int32">;
  /** `[B, E]`: tokens that end it. */
  readonly endTokens: Tensor<"int32">;
  /** `sample`'s, to which the kept tokens are added. */
  readonly counts?: Tensor<"int32"> | undefined;
  readonly slots?: Tensor<"int32"> | undefined;
}

/** All but `tokens` are `[B]`, and serve the next step: a sequence that has ended gets zeros, and `row` -1. */
export interface Acceptance {
  /** `[B, W]`: the kept tokens, then -1. */
  readonly tokens: Tensor<"int32">;
  /** With the kept tokens. */
  readonly length: Tensor<"int32">;
  /** How many were kept. */
  readonly accepted: Tensor<"int32">;
  /** The last of them. */
  readonly token: Tensor<"int32">;
  /** Its index among the `B * W`. */
  readonly row: Tensor<"int32">;
}

export interface AcceptDrafts extends OpMembers<AcceptDraftsInputs, CommonOptions<Partial<Acceptance>>> {
  (inputs: AcceptDraftsInputs, options?: CommonOptions<Partial<Acceptance>>): Results<Acceptance>;
}

type HostInputs = Readonly<Record<"sampled" | "drafts" | "lengths" | "limits" | "endTokens", HostTensor>>;

function keptOf(inputs: HostInputs, n: number): { tokens: Float64Array; hasEnded: boolean } {
  const rowOf = (it: HostTensor): Float64Array => it.narrow(0, n, 1).read();
  const sampled = rowOf(inputs.sampled);
  const drafts = rowOf(inputs.drafts);
  const ends = rowOf(inputs.endTokens);
  const [length] = rowOf(inputs.lengths);
  const room = length > 0 ? rowOf(inputs.limits)[0] - length : 0;
  const isEnd = (t: number): boolean => ends.includes(sampled[t]) || t + 1 >= room;
  const kept = room > 0 ? 1 + sampled.findIndex((token, t) => isEnd(t) || token !== drafts[t]) : 0;
  return { tokens: sampled.subarray(0, kept), hasEnded: kept === 0 || isEnd(kept - 1) };
}

/** Keeps sampled tokens up to the first that is not its draft, is an end token, or reaches the limit. */
export const acceptDrafts: AcceptDrafts = defineOp({
  name: "acceptDrafts",
  inputs: { sampled: INDEX, drafts: INDEX, lengths: INDEX, limits: INDEX, endTokens: INDEX, ...COUNTS },
  options: {},
  knobs: {},
  kernels,

  check({ sampled, drafts, lengths, limits, endTokens, counts, slots }) {
    expectDims("sampled", sampled, ["B", "W"]);
    const [sequences, width] = sampled.shape;
    if (width === 0) throw shapeError("sampled must have at least one column");
    expectFew("sampled", sequences * width);
    expectDims("drafts", drafts, [sequences, width - 1]);
    for (const [name, it] of Object.entries({ lengths, limits })) expectDims(name, it, [sequences]);
    expectDims("endTokens", endTokens, [sequences, "E"]);
    checkCounts({ counts, slots }, sequences, "V");
    const each = { dtype: "int32", shape: [sequences] } as const;
    return { tokens: { ...each, shape: sampled.shape }, length: each, accepted: each, token: each, row: each };
  },

  checkIndices: ({ counts }, read) => counts && checkSlots(counts, read("slots")),

  findFault(inputs) {
    expectRowsOf(inputs.counts, "slots", inputs.slots);
    for (let n = 0; n < inputs.lengths.shape[0]; n++) {
      const counts = countsAt(inputs, n);
      if (counts) expectBelow(`sampled[${n}]`, keptOf(inputs, n).tokens, counts.shape[0]);
    }
  },

  plan({ inputs, results }, planner) {
    const { sampled, endTokens, counts = null, slots = null } = inputs;
    const [sequences, width] = sampled.shape;
    const [slotCount, vocabulary] = counts?.shape ?? [0, 0];
    const sizes = { sequences, width, ends: endTokens.shape[1], slotCount, vocabulary };
    const pastEnd = planner.faultFlag("slots and the kept tokens must be below the sizes of counts");
    return threadForEach(sequences, "acceptDrafts", { ...inputs, counts, slots, ...results, ...sizes, pastEnd });
  },

  reference({ inputs, results }) {
    const [, width] = inputs.sampled.shape;
    for (const [n, length] of inputs.lengths.read().entries()) {
      const { tokens, hasEnded } = keptOf(inputs, n);
      const kept = tokens.length;
      for (const token of tokens) addCount(countsAt(inputs, n), token);

      results.tokens.select(0, n).write(new Float64Array(width).map((_, t) => tokens[t] ?? -1));
      const next = hasEnded ? [0, 0, 0, -1] : [length + kept, kept, tokens[kept - 1], n * width + kept - 1];
      for (const [i, it] of [results.length, results.accepted, results.token, results.row].entries()) {
        it.narrow(0, n, 1).write(Float64Array.of(next[i]));
      }
    }
  },
});
