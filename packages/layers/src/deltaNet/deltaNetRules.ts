import type { Range } from "../formats/Range.ts";
import {
  columnShare,
  type Loaded,
  ProjectionRule,
  rangeOfHeads,
  rowShare,
  type Share,
  TensorRule,
} from "../weights/WeightTable.ts";

export interface DeltaNetSizes {
  readonly keyHeads: number;
  readonly keySize: number;
  /** Value heads. */
  readonly heads: number;
  readonly valueSize: number;
  /** The convolution's: all q, all k, all v. */
  readonly channels: number;
  readonly taps: number;
}

/** The heads that one rank keeps. */
export interface DeltaNetShard {
  readonly keyHeads: Range;
  readonly valueHeads: Range;
}

export interface DeltaNetVariant {
  /** Qwen3-Next's two input matrices, in place of Qwen3.5's four. */
  readonly isInterleaved?: boolean;
  /** The linear layers that have a bias, and `conv1d` if it has. */
  readonly biased?: readonly string[];
}

/** The gates b and a share an INT8 GEMM, which adds no error that shows in the logits. FP8 releases leave them out. */
const GATES = ["in_proj_b", "in_proj_a", "in_proj_ba"];

/** From a matrix that holds all of one key head's fields before the next head's: each field of the kept heads in turn. */
function fieldByField(fields: readonly number[], [firstHead, count]: Range): Share {
  const startOf = (field: number): number => fields.slice(0, field).reduce((sum, it) => sum + it, 0);
  const perHead = startOf(fields.length);
  const ranges = fields.flatMap((size, field) =>
    Array.from({ length: count }, (_, i): Range => [(firstHead + i) * perHead + startOf(field), size]),
  );
  return rowShare(...ranges);
}

/** Gated DeltaNet's weights in transformers' naming. `input` gives q, k, v, z, b and a, side by side. */
export function deltaNetRules(
  at: string,
  width: number,
  { keyHeads, keySize, heads, valueSize, channels, taps }: DeltaNetSizes,
  shard: DeltaNetShard,
  { isInterleaved, biased = [] }: DeltaNetVariant = {},
) {
  const keys = keyHeads * keySize;
  const values = heads * valueSize;
  const group = heads / keyHeads;
  const ownValues = rangeOfHeads(shard.valueHeads, valueSize);
  const ownGates = rowShare(shard.valueHeads);
  const ownChannels = rowShare(
    rangeOfHeads(shard.keyHeads, keySize),
    rangeOfHeads(shard.keyHeads, keySize, keys),
    rangeOfHeads(shard.valueHeads, valueSize, 2 * keys),
  );
  const shares = {
    in_proj_qkv: ownChannels,
    in_proj_z: rowShare(ownValues),
    in_proj_b: ownGates,
    in_proj_a: ownGates,
    in_proj_qkvz: fieldByField([keySize, keySize, group * valueSize, group * valueSize], shard.keyHeads),
    in_proj_ba: fieldByField([group, group], shard.keyHeads),
    out_proj: columnShare(ownValues),
  };
  const inputs: Record<string, number> = isInterleaved
    ? { in_proj_qkvz: channels + values, in_proj_ba: 2 * heads }
    : { in_proj_qkv: channels, in_proj_z: values, in_proj_b: heads, in_proj_a: heads };
  return {
    input: new ProjectionRule(at, inputs, width, { hasBias: biased, floatInFp8: GATES, shares }),
    filters: new TensorRule(`${at}conv1d.weight`, [channels, 1, taps], ownChannels),
    filterBias: biased.includes("conv1d") ? new TensorRule(`${at}conv1d.bias`, [channels], ownChannels) : undefined,
    aLog: new TensorRule(`${at}A_log`, [heads], ownGates),
    dtBias: new TensorRule(`${at}dt_bias`, [heads], ownGates),
    norm: new TensorRule(`${at}norm.weight`, [valueSize]),
    output: new ProjectionRule(at, { out_proj: width }, values, { hasBias: biased, shares }),
  };
}

export type DeltaNetWeights = Loaded<ReturnType<typeof deltaNetRules>>;

/** The sizes that one rank computes with. */
export function shardedDeltaNet(sizes: DeltaNetSizes, shard: DeltaNetShard): DeltaNetSizes {
  const [, keyHeads] = shard.keyHeads;
  const [, heads] = shard.valueHeads;
  return { ...sizes, keyHeads, heads, channels: 2 * keyHeads * sizes.keySize + heads * sizes.valueSize };
}
