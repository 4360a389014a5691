// Qwen3.5's MTP head. From the trunk's output at a position and the token after it, it predicts the token after that.
import { scope, type Tensor } from "@warpfuse/core";
import { type Activations, type LinearLayer, split } from "@warpfuse/layers";
import { addRmsNorm, embedding, rescoreLogits } from "@warpfuse/ops";
import type { Batch } from "./Batch.ts";
import type { KvPages } from "./Cache.ts";
import { appendKeys, type Decoder, embed, gathered, type Half, type Logits, mix, mlp } from "./Decoder.ts";
import type { AttentionWeights, DraftWeights } from "./weightTable.ts";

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

/** The layer's input. `batch.ids` are the tokens that follow the rows of `hidden`. */
function joined(model: Decoder, { embeddingNorm, hiddenNorm, join }: DraftHead, batch: Batch, hidden: Half): Half {
  const { width, norm } = model.config;
  const both = hidden.device.empty([hidden.shape[0], 2 * width], "bfloat16");
  const [ofToken, ofHidden] = split(both, 1, [width, width]);
  addRmsNorm({ x: embed(model, batch), weight: embeddingNorm }, { ...norm, out: { data: ofToken } });
  addRmsNorm({ x: hidden, weight: hiddenNorm }, { ...norm, out: { data: ofHidden } });
  return join.forward(both);
}

/** Only adds the rows to the head's pages, for later drafts to read. */
export function draftKeys(model: Decoder, draftHead: DraftHead, pages: KvPages, batch: Batch, hidden: Half): void {
  const { mixerNorm } = draftHead.layer;
  const mixer = draftHead.layer.mixer as AttentionWeights;
  scope(() => {
    const x = joined(model, draftHead, batch, hidden);
    const normed = addRmsNorm({ x, weight: mixerNorm }, { ...model.config.norm, ...mixer.input.format });
    appendKeys(model, mixer, normed, batch, pages);
  });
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
    const mixed = mix(model, layer, { x: joined(model, draftHead, batch, hidden) }, batch, pages);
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
