// Qwen3.5's MTP head. From the trunk's output at a position and the token after it, it predicts the token after that.
import { scope, type Tensor } from "@warpfuse/core";
import { type Activations, type LinearLayer, type ResidualStream, split } from "@warpfuse/layers";
import { addRmsNorm, embedding, rescoreLogits } from "@warpfuse/ops";
import type { Batch } from "./Batch.ts";
import type { KvPages } from "./Cache.ts";
import { type Decoder, embed, gathered, type Half, type Logits, mix, mlp } from "./Decoder.ts";
import type { DraftWeights } from "./weightTable.ts";

export interface DraftHead extends DraftWeights {
  /** `lm_head`, or a cheaper copy of it. */
  readonly head: LinearLayer;
  /** Beside a copy: `lm_head`, from which the likeliest tokens get their exact logits. */
  readonly exact?: Half;
}

export interface Drafted {
  /** For the next draft. */
  readonly hidden: Half;
  /** The same, as `head` wants it. */
  readonly forHead: Activations;
}

/**
 * The first half of the head's layer, which adds the rows to its own pages. `batch.ids` are the tokens that follow the
 * rows of `hidden`. Use it in a scope.
 */
export function draftKeys(
  model: Decoder,
  { embeddingNorm, hiddenNorm, join, layer }: DraftHead,
  pages: KvPages,
  batch: Batch,
  hidden: Half,
): Required<ResidualStream> {
  const { width, norm } = model.config;
  const both = hidden.device.empty([hidden.shape[0], 2 * width], "bfloat16");
  const [ofToken, ofHidden] = split(both, 1, [width, width]);
  addRmsNorm({ x: embed(model, batch), weight: embeddingNorm }, { ...norm, out: { data: ofToken } });
  addRmsNorm({ x: hidden, weight: hiddenNorm }, { ...norm, out: { data: ofHidden } });
  return mix(model, layer, { x: join.forward(both) }, batch, pages);
}

/** The whole layer. All rows go into its pages, and the result has the `picked` ones. */
export function draftStates(
  model: Decoder,
  draftHead: DraftHead,
  pages: KvPages,
  batch: Batch,
  hidden: Half,
  picked?: Tensor<"int32">,
): Drafted {
  const { config } = model;
  const { layer, norm, head } = draftHead;
  return scope(() => {
    const mixed = draftKeys(model, draftHead, pages, batch, hidden);
    const [x, residual] = [mixed.x, mixed.residual].map((table) =>
      picked ? embedding({ table, ids: picked }) : table,
    );
    const format = head.format.quantize ? { ...head.format, keepFloat: true } : {};
    const { data, scale, float } = addRmsNorm(
      { ...mlp(model, layer, { x, residual }), weight: norm },
      { ...config.norm, ...format },
    );
    return { hidden: float ?? (data as Half), forHead: { data, scale } };
  });
}

export function draftLogits(model: Decoder, { head, exact }: DraftHead, { hidden, forHead }: Drafted): Logits {
  return scope(() => {
    const logits = head.forward(forHead, { outDtype: "float32" });
    if (exact) rescoreLogits({ logits, x: hidden, weight: exact });
    return gathered(model, logits);
  });
}
