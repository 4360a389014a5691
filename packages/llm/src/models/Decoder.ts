import { scope, type Tensor } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import { convPrefill, convVerify, gdnChunked, gdnVerify } from "@warpfuse/gdn-verify";
import { type Activations, type GdnPool, type Projection, split } from "@warpfuse/layers";
import { addRmsNorm, embedding, normGate, ropeAppend, sigmoidGate } from "@warpfuse/ops";
import { pagedAttention } from "@warpfuse/paged-attention";
import type { Batch } from "./Batch.ts";
import type { Cache, KvPages } from "./Cache.ts";
import type { DecoderConfig } from "./DecoderConfig.ts";
import type { AttentionWeights, DecoderWeights, DeltaNetWeights, LayerWeights } from "./weightTable.ts";

type Half = Tensor<"bfloat16">;

/** Qwen3.5, or without its recurrence and its gates Qwen3, Qwen2 and Llama. */
export interface Decoder extends Omit<DecoderWeights, "head"> {
  readonly config: DecoderConfig;
  readonly frequencies: Tensor<"float32">;
  readonly head: Projection;
}

/** The residual stream is `x + residual`. The addition waits for the next norm, which does it on the way. */
type Stream = { readonly x: Half; readonly residual?: Half };

function inHeads(x: Half, heads: number): Half {
  return x.reshape([x.shape[0], heads, x.shape[1] / heads]);
}

function attention(model: Decoder, weights: AttentionWeights, x: Activations, batch: Batch, pages: KvPages): Half {
  const { heads, kvHeads, headSize, hasGate, ropeGain } = model.config.attention;
  const { input, qNorm, kNorm, output } = weights;
  const { positions, cacheRows, pageTable, lengths, cuSeqlens } = batch;

  const keyWidth = kvHeads * headSize;
  const [queries, keys, values] = split(input.forward(x), 1, [input.outputs - 2 * keyWidth, keyWidth, keyWidth]);
  const [rawQ, gate] = split(inHeads(queries, heads), 2, hasGate ? [headSize, headSize] : [headSize]);
  const [k, v] = [inHeads(keys, kvHeads), inHeads(values, kvHeads)];
  const q = ropeAppend(
    { q: rawQ, k, v, qNorm, kNorm, frequencies: model.frequencies, positions, cacheRows, ...pages },
    { ...model.config.norm, gain: ropeGain },
  );
  const { out } = pagedAttention(
    { q, ...pages, pageTable, seqlensKv: lengths, cuSeqlensQ: cuSeqlens },
    { scale: headSize ** -0.5 },
  );
  return output.forward(
    gate ? sigmoidGate({ x: out, gate }, { ...output.format }) : out.reshape([-1, heads * headSize]),
  );
}

function deltaNet({ config }: Decoder, weights: DeltaNetWeights, x: Activations, batch: Batch, pool: GdnPool): Half {
  const { keyHeads, keySize, heads, valueSize, channels } = config.deltaNet;
  const { input, filters, aLog, dtBias, norm, output } = weights;
  const { slots, cuSeqlens, accepted, keepAfter, keepSlots } = batch;

  const [mixed, z, b, a] = split(input.forward(x), 1, [channels, heads * valueSize, heads, heads]);
  const window = { x: mixed, weight: filters.select(1, 0), state: pool.conv as Tensor<"float32">, slots, cuSeqlens };
  const convolved = accepted ? convVerify({ ...window, accepted }) : convPrefill({ ...window, keepAfter, keepSlots });
  const [q, k, v] = split(convolved, 1, [keyHeads * keySize, keyHeads * keySize, heads * valueSize]);
  const tokens = { q: inHeads(q, keyHeads), k: inHeads(k, keyHeads), v: inHeads(v, heads), a, b, aLog, dtBias };
  const read = accepted
    ? gdnVerify({ ...tokens, state: pool.state, slots: slots.reshape([-1, 1]), accepted, cuSeqlens })
    : gdnChunked({ ...tokens, state: pool.state, slots, cuSeqlens, keepAfter, keepSlots });
  return output.forward(
    normGate({ x: read, gate: inHeads(z, heads), weight: norm }, { eps: config.norm.eps, ...output.format }),
  );
}

export function layer(
  model: Decoder,
  weights: LayerWeights,
  stream: Stream,
  batch: Batch,
  past: KvPages | GdnPool,
): Stream {
  const { mixerNorm, mixer, mlpNorm, gateUp, down } = weights;
  const { norm } = model.config;

  const first = addRmsNorm({ ...stream, weight: mixerNorm }, { ...norm, ...mixer.input.format });
  const mixed =
    "filters" in mixer
      ? deltaNet(model, mixer, first, batch, past as GdnPool)
      : attention(model, mixer, first, batch, past as KvPages);
  const second = addRmsNorm(
    { x: mixed, residual: first.sum ?? stream.x, weight: mlpNorm },
    { ...norm, ...gateUp.format },
  );
  return { x: down.forward(gateUp.swiglu(second, down.format)), residual: second.sum };
}

/** Adds the batch's tokens to the cache, and gives the logits of the rows that want them. */
export function forward(model: Decoder, batch: Batch, cache: Cache): Tensor<"float32"> {
  return scope(() => {
    let stream: Stream = { x: embedding({ table: model.embeddings as Half, ids: batch.ids }) };
    for (const [i, weights] of model.layers.entries()) {
      const before = stream;
      stream = scope(() => layer(model, weights, before, batch, cache.layers[i]));
      disposeAll(before);
    }
    const hidden = addRmsNorm({ ...stream, weight: model.norm }, model.config.norm).data as Half;
    const wanted = batch.logitRows ? embedding({ table: hidden, ids: batch.logitRows }) : hidden;
    return model.head.forward(wanted, { outDtype: "float32" });
  });
}
