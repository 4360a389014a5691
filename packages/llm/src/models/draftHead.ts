// Qwen3.5's MTP head. From the trunk's output at a position and the token after it, it predicts the token after that.
import { scope, type Tensor } from "@warpfuse/core";
import { type Activations, type LinearLayer, split } from "@warpfuse/layers";
import { addRmsNorm, embedding } from "@warpfuse/ops";
import type { Batch } from "./Batch.ts";
import type { KvPages } from "./Cache.ts";
import { type Decoder, embed, type Half, mix, mlp } from "./Decoder.ts";
import type { DraftWeights } from "./weightTable.ts";

export interface DraftHead extends DraftWeights {
  /** `lm_head`, or a cheaper copy of it. */
  readonly head: LinearLayer;
}

export interface Drafted {
  /** For the next draft. */
  readonly hidden: Half;
  /** The same, as `head` wants it. */
  readonly forHead: Activations;
}

/**
 * `batch.ids` are the tokens that follow the rows of `hidden`. All rows go into the head's own pages, and the result has
 * the `picked` ones.
 */
export function draftStates(
  model: Decoder,
  { embeddingNorm, hiddenNorm, join, layer, norm, head }: DraftHead,
  pages: KvPages,
  batch: Batch,
  hidden: Half,
  picked?: Tensor<"int32">,
): Drafted {
  const { config } = model;
  return scope(() => {
    const both = hidden.device.empty([hidden.shape[0], 2 * config.width], "bfloat16");
    const [ofToken, ofHidden] = split(both, 1, [config.width, config.width]);
    addRmsNorm({ x: embed(model, batch.ids), weight: embeddingNorm }, { ...config.norm, out: { data: ofToken } });
    addRmsNorm({ x: hidden, weight: hiddenNorm }, { ...config.norm, out: { data: ofHidden } });
    const mixed = mix(model, layer, { x: join.forward(both) }, batch, pages);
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
