import { type Device, type DType, type Tensor, WarpfuseError } from "@warpfuse/core";
import { type DeltaNetShard, type ExpertsShard, type Range, type Ranks, shardedDeltaNet } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";

/** What a model needs of `@warpfuse/nccl`'s communicator. */
export interface RankGroup extends Ranks {
  readonly device: Device;
  allGather<D extends DType>(x: Tensor<D>): Tensor<D>;
  broadcast<D extends DType>(x: Tensor<D>): Tensor<D>;
}

/** One rank's part of a model. Where there are more ranks than heads of a kind, several ranks hold the same head. */
export interface Shard extends DeltaNetShard {
  readonly queryHeads: Range;
  readonly kvHeads: Range;
  /** The columns of attention's result that go into this rank's output projection. */
  readonly attended: Range;
  readonly mlp: Range;
  /** Every rank has its columns of every expert. */
  readonly experts: ExpertsShard;
  readonly tokens: Range;
}

const ALONE = { rank: 0, size: 1 };

export function shardOf(config: DecoderConfig, { rank, size }: Pick<Ranks, "rank" | "size"> = ALONE): Shard {
  function evenly(what: string, count: number, unit = 1): Range {
    if (count % (size * unit) === 0 || size === 1) return [(rank * count) / size, count / size];
    throw new WarpfuseError("ERR_ARGUMENT", `${size} ranks cannot share the model's ${count} ${what} equally`);
  }
  const heads = (what: string, count: number): Range =>
    size % count === 0 ? [Math.floor((rank * count) / size), 1] : evenly(what, count);
  const { attention, deltaNet } = config;
  const isRecurrent = config.layers.includes("linear_attention");
  return {
    queryHeads: heads("query heads", attention.heads),
    kvHeads: heads("KV heads", attention.kvHeads),
    attended: evenly("columns of attention", attention.heads * attention.headSize, 8),
    keyHeads: isRecurrent ? heads("linear key heads", deltaNet.keyHeads) : [0, 0],
    valueHeads: isRecurrent ? evenly("linear value heads", deltaNet.heads) : [0, 0],
    mlp: evenly("columns of the MLP", config.mlpWidth, 8),
    experts: {
      routed: evenly("columns of an expert", config.experts?.width ?? 0, 8),
      shared: evenly("columns of the shared expert", config.experts?.sharedWidth ?? 0, 8),
    },
    tokens: evenly("tokens", config.vocabulary),
  };
}

/** The sizes that one rank computes with. Every rank sees the whole vocabulary's logits. */
export function shardedConfig(config: DecoderConfig, shard: Shard): DecoderConfig {
  const { attention, deltaNet, experts } = config;
  return {
    ...config,
    mlpWidth: shard.mlp[1],
    experts: experts && { ...experts, width: shard.experts.routed[1], sharedWidth: shard.experts.shared[1] },
    attention: { ...attention, heads: shard.queryHeads[1], kvHeads: shard.kvHeads[1] },
    deltaNet: shardedDeltaNet(deltaNet, shard),
  };
}
