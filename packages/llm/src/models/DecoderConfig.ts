import type { DeclaredFormat, DeltaNetSizes, ExpertsSizes } from "@warpfuse/layers";

export interface AttentionConfig {
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  /** RoPE's, one for each pair of the columns that turn. */
  readonly frequencies: readonly number[];
  /** What YaRN multiplies those columns by. */
  readonly ropeGain: number;
  readonly hasHeadNorms: boolean;
  /** Whether each head's query is followed by a gate for its output. */
  readonly hasGate: boolean;
  readonly hasInputBias: boolean;
  readonly hasOutputBias: boolean;
}

export interface ExpertsConfig extends ExpertsSizes {
  /** For each layer, whether experts take the place of its dense MLP. A draft head's layer always has them. */
  readonly inLayer: readonly boolean[];
}

/** What sets one decoder's arithmetic apart from another's. */
export interface DecoderConfig {
  readonly vocabulary: number;
  readonly width: number;
  /** Of the dense MLPs, or 0 if there is none. */
  readonly mlpWidth: number;
  readonly experts?: ExpertsConfig;
  readonly hasMlpBias: boolean;
  readonly maxPositions: number;
  /** Whether the embedding table may stand in for `lm_head`. */
  readonly isTied: boolean;
  /** Norms multiply by `weightOffset + weight`. */
  readonly norm: { readonly eps: number; readonly weightOffset: 0 | 1 };
  readonly layers: readonly ("full_attention" | "linear_attention")[];
  readonly attention: AttentionConfig;
  readonly deltaNet: DeltaNetSizes;
  /** Whether `mtp.*` tensors would be a draft head of the kind that we run. */
  readonly canDraft: boolean;
  /** The format that a `quantization_config` promises. */
  readonly storedAs?: DeclaredFormat;
}
