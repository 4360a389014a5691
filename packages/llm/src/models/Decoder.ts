import { scope, type Tensor } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import {
  type Activations,
  byRowRanges,
  deltaNet,
  expertsBranch,
  type LinearLayer,
  normedBranch,
  type ResidualStream as Stream,
  split,
  swigluBranch,
} from "@warpfuse/layers";
import { addRmsNorm, embedding, ropeAppend, sigmoidGate } from "@warpfuse/ops";
import { pagedAttention } from "@warpfuse/paged-attention";
import type { Batch } from "./Batch.ts";
import type { Cache, KvPages, States } from "./Cache.ts";
import type { DecoderConfig } from "./DecoderConfig.ts";
import type { RankGroup, Shard } from "./shard.ts";
import type { AttentionWeights, DecoderWeights, LayerWeights } from "./weightTable.ts";

export type Half = Tensor<"bfloat16">;
export type Logits = Tensor<"float32">;

/** Qwen3.5, or without its recurrence and its gates Qwen3, Qwen2 and Llama. */
export interface Decoder extends Omit<DecoderWeights, "head" | "draft"> {
  /** With this rank's numbers of heads. */
  readonly config: DecoderConfig;
  readonly shard: Shard;
  /** Only if there are several. */
  readonly ranks: RankGroup | undefined;
  readonly frequencies: Tensor<"float32">;
  readonly head: LinearLayer;
}

function inHeads(x: Half, heads: number): Half {
  return x.reshape([x.shape[0], heads, x.shape[1] / heads]);
}

/** Adds the rows' keys and values to the pages, and gives their queries. Use it in a scope. */
export function appendKeys(
  model: Decoder,
  { input, qNorm, kNorm }: AttentionWeights,
  x: Activations,
  { positions, mrope, cacheRows }: Batch,
  pages: KvPages,
): { q: Half; gate: Half | undefined } {
  const { heads, kvHeads, headSize, hasGate, ropeGain } = model.config.attention;
  const keyWidth = kvHeads * headSize;
  const [queries, keys, values] = split(input.forward(x), 1, [input.outputs - 2 * keyWidth, keyWidth, keyWidth]);
  const [rawQ, gate] = split(inHeads(queries, heads), 2, hasGate ? [headSize, headSize] : [headSize]);
  const k = inHeads(keys, kvHeads);
  const v = inHeads(values, kvHeads);
  const q = ropeAppend(
    {
      q: rawQ,
      k,
      v,
      qNorm,
      kNorm,
      frequencies: model.frequencies,
      positions,
      offsets: mrope?.offsets,
      cacheRows,
      ...pages,
    },
    { ...model.config.norm, gain: ropeGain, sections: mrope?.sections },
  );
  return { q, gate };
}

function attention(model: Decoder, weights: AttentionWeights, x: Activations, batch: Batch, pages: KvPages): Half {
  const { headSize } = model.config.attention;
  const { output } = weights;
  const { q, gate } = appendKeys(model, weights, x, batch, pages);
  const out = byRowRanges(batch.ranges, q, ({ pageTable, lengths, cuSeqlens }, ownRows, part) => {
    const inputs = { q: ownRows(q), ...pages, pageTable, seqlensKv: lengths, cuSeqlensQ: cuSeqlens };
    return pagedAttention(inputs, { scale: headSize ** -0.5, out: part && { out: part } }).out;
  });
  // Ranks that hold the same head each project a part of it.
  const [first, count] = model.shard.attended;
  const own = (it: Half): Half => (count < headSize ? it.narrow(2, first % headSize, count) : it);
  return output.forward(
    gate ? sigmoidGate({ x: own(out), gate: own(gate) }, { ...output.format }) : own(out).reshape([-1, count]),
  );
}

function summed({ ranks }: Decoder, x: Half): Half {
  return ranks ? ranks.allReduce(x) : x;
}

/** A layer's first half. Use it in a scope, as `mlp` and `embed`. */
export function mix(
  model: Decoder,
  { mixerNorm, mixer }: LayerWeights,
  stream: Stream,
  batch: Batch,
  past: KvPages | States,
): Required<Stream> {
  // Without bounds the recurrence knows that its sequences are equally long, and picks a kernel for that length.
  const ranges = batch.ranges.map((it) => (it.accepted ? { ...it, cuSeqlens: undefined } : it));
  return normedBranch(stream, mixerNorm, model.config.norm, mixer.input, (x) =>
    summed(
      model,
      "filters" in mixer
        ? deltaNet(mixer, model.config.deltaNet, x, ranges, past as States, {
            eps: model.config.norm.eps,
            chunked: true,
          })
        : attention(model, mixer, x, batch, past as KvPages),
    ),
  );
}

export function mlp(model: Decoder, weights: LayerWeights, stream: Required<Stream>): Stream {
  const { norm } = model.config;
  const { x, residual } =
    "experts" in weights ? expertsBranch(stream, weights, norm) : swigluBranch(stream, weights, norm);
  return { x: summed(model, x), residual };
}

export function embed(model: Decoder, { ids, pictureRows = [] }: Batch): Half {
  const first = model.ranks && model.shard.tokens[0];
  const x = summed(model, embedding({ table: model.embeddings as Half, ids }, { first }));
  for (const { row, values } of pictureRows) scope(() => void x.narrow(0, row, values.shape[0]).copyFrom(values));
  return x;
}

/** Adds the batch's tokens to the cache, and gives every row's output after the last norm. */
export function hiddenStates(model: Decoder, batch: Batch, cache: Cache): Half {
  return scope(() => {
    let stream: Stream = { x: embed(model, batch) };
    for (const [i, weights] of model.layers.entries()) {
      const before = stream;
      stream = scope(() => mlp(model, weights, mix(model, weights, before, batch, cache.layers[i])));
      disposeAll(before);
    }
    return addRmsNorm({ ...stream, weight: model.norm }, model.config.norm).data as Half;
  });
}

/** Every rank's logits side by side. Use it in a scope. */
export function gathered({ ranks, config }: Decoder, own: Logits, out?: Logits): Logits {
  if (!ranks) return own;
  const [rows, columns] = own.shape;
  const all = out ?? own.device.empty([rows, config.vocabulary], "float32");
  const byRank = ranks.allGather(own).reshape([ranks.size, rows, columns]);
  all.reshape([rows, ranks.size, columns]).copyFrom(byRank.permute(1, 0, 2));
  return all;
}

export function logitsOf(model: Decoder, x: Half, out?: Logits): Logits {
  const options = { outDtype: "float32", out: model.ranks ? undefined : out } as const;
  return scope(() => gathered(model, model.head.forward(x, options), out));
}
