import { defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims } from "@warpfuse/core/kit";
import { expectBelow, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";
import { IN_PROMPT } from "./counts.ts";

export interface ResetCountsInputs {
  /** `[P, V]`, updated in place. */
  readonly counts: Tensor<"int32">;
  /** `[1]`. A slot outside `counts` changes nothing. */
  readonly slot: Tensor<"int32">;
  /** `[T]`. Tokens outside the vocabulary are skipped. */
  readonly prompt: Tensor<"int32">;
  /** `[G]`: the reply so far, of a request that is resumed. */
  readonly generated?: Tensor<"int32"> | undefined;
}

export interface ResetCounts extends OpMembers<ResetCountsInputs> {
  (inputs: ResetCountsInputs): void;
}

const TOKENS_PER_BLOCK = 4096;

/** Starts a request in a row of `sample`'s `counts`. The prompt's tokens count for the repetition penalty alone. */
export const resetCounts: ResetCounts = defineOp({
  name: "resetCounts",
  inputs: { counts: { ...INDEX, mutable: true }, slot: INDEX, prompt: INDEX, generated: { ...INDEX, optional: true } },
  options: {},
  knobs: {},
  kernels,

  check({ counts, slot, prompt, generated }) {
    expectDims("counts", counts, ["P", "V"]);
    expectDims("slot", slot, [1]);
    expectDims("prompt", prompt, ["T"]);
    expectDims("generated", generated, ["G"]);
    return {};
  },

  checkIndices({ counts, generated }, read) {
    expectBelow("slot", read("slot"), counts.shape[0]);
    expectBelow("prompt", read("prompt"), counts.shape[1]);
    if (generated) expectBelow("generated", read("generated"), counts.shape[1]);
  },

  findFault({ counts, slot, ...tokens }) {
    expectBelow("slot", slot.read(), counts.shape[0]);
    for (const [name, it] of Object.entries(tokens)) expectBelow(name, it?.read() ?? [], counts.shape[1]);
  },

  plan({ inputs }, planner) {
    const [slotCount, vocabulary] = inputs.counts.shape;
    const { prompt, generated = null } = inputs;
    const lengths = { promptLength: prompt.shape[0], generatedLength: generated?.shape[0] ?? 0 };
    const pastEnd = planner.faultFlag("the slot and the tokens must be below the sizes of counts");
    const params = { ...inputs, generated, slotCount, vocabulary, ...lengths, pastEnd };
    return soleProgram("ranges", { kernel: "resetCounts", grid: [ceilDiv(vocabulary, TOKENS_PER_BLOCK) || 1], params });
  },

  reference({ inputs: { counts, slot, prompt, generated } }) {
    const [row] = slot.read();
    const [slotCount, vocabulary] = counts.shape;
    const entries = new Int32Array(vocabulary);
    for (const token of prompt.read()) if (token >= 0 && token < vocabulary) entries[token] = IN_PROMPT;
    for (const token of generated?.read() ?? []) if (token >= 0 && token < vocabulary) entries[token]++;
    if (row >= 0 && row < slotCount) counts.select(0, row).writeBytes(entries);
  },
});
