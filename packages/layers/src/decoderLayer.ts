// A transformer layer with an RMS norm before each half, as language models and most text encoders have it.
import type { FloatDType, Tensor } from "@warpfuse/core";
import { addRmsNorm, type OffsetNormOptions } from "@warpfuse/ops";
import type { Range } from "./formats/Range.ts";
import type { Activations } from "./formats/WeightFormat.ts";
import type { LinearLayer } from "./LinearLayer.ts";
import {
  columnShare,
  type MlpRules,
  ProjectionRule,
  rowShare,
  type Share,
  TensorRule,
  type WeightTable,
} from "./weights/WeightTable.ts";

type Half = Tensor<"bfloat16">;

/** The residual stream is `x + residual`. The addition waits for the next norm, which does it on the way. */
export type ResidualStream = { readonly x: Half; readonly residual?: Half };

export interface GatedMlp {
  readonly mlpNorm: Tensor<FloatDType>;
  readonly gateUp: LinearLayer;
  readonly down: LinearLayer;
}

/** Half of a layer: `branch` gets the normed stream, in the format of the projection that reads it. Use it in a scope. */
export function normedBranch(
  stream: ResidualStream,
  weight: Tensor<FloatDType>,
  norm: OffsetNormOptions,
  { format }: Pick<LinearLayer, "format">,
  branch: (x: Activations) => Half,
): Required<ResidualStream> {
  const normed = addRmsNorm({ ...stream, weight }, { ...norm, ...format });
  return { x: branch(normed), residual: normed.sum ?? stream.x };
}

/** The half with SwiGLU. Use it in a scope. */
export function swigluBranch(
  stream: ResidualStream,
  { mlpNorm, gateUp, down }: GatedMlp,
  norm: OffsetNormOptions,
): Required<ResidualStream> {
  return normedBranch(stream, mlpNorm, norm, gateUp, (x) => down.forward(gateUp.swiglu(x, down.format)));
}

export interface AttentionSizes {
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  /** Whether each head's query is followed by a gate for its output. */
  readonly hasGate?: boolean;
  readonly hasInputBias?: boolean;
  readonly hasOutputBias?: boolean;
}

/** Attention's projections in transformers' naming. `shares` go by layer, as a `ProjectionRule`'s. */
export function attentionRules(
  at: string,
  width: number,
  { heads, kvHeads, headSize, hasGate, hasInputBias, hasOutputBias }: AttentionSizes,
  shares?: Readonly<Record<string, Share>>,
): Record<"input" | "output", ProjectionRule> {
  const [queries, keys] = [heads * headSize, kvHeads * headSize];
  const inputs = { q_proj: hasGate ? 2 * queries : queries, k_proj: keys, v_proj: keys };
  return {
    input: new ProjectionRule(at, inputs, width, { hasBias: hasInputBias, shares }),
    output: new ProjectionRule(at, { o_proj: width }, queries, { hasBias: hasOutputBias, shares }),
  };
}

export interface MlpSizes {
  readonly width: number;
  readonly mlpWidth: number;
  readonly hasMlpBias?: boolean;
}

/** A SwiGLU MLP in transformers' naming. A rank keeps `kept` of its columns. */
export function mlpRules(at: string, { width, mlpWidth, hasMlpBias: hasBias }: MlpSizes, kept: Range): MlpRules {
  const shares = { gate_proj: rowShare(kept), up_proj: rowShare(kept), down_proj: columnShare(kept) };
  return {
    gateUp: new ProjectionRule(at, { gate_proj: mlpWidth, up_proj: mlpWidth }, width, { hasBias, shares }),
    down: new ProjectionRule(at, { down_proj: width }, mlpWidth, { hasBias, shares }),
  };
}

type NormRules = Record<"mixerNorm" | "mlpNorm", TensorRule>;

/** The norms before a layer's halves. */
export function normRules(at: string, width: number): NormRules {
  return {
    mixerNorm: new TensorRule(`${at}input_layernorm.weight`, [width]),
    mlpNorm: new TensorRule(`${at}post_attention_layernorm.weight`, [width]),
  };
}

/** A dense layer in transformers' naming, around the table of its first half. A rank keeps `kept` of the MLP's columns. */
export function layerRules<Mixer extends WeightTable>(
  at: string,
  mixer: Mixer,
  sizes: MlpSizes,
  kept: Range = [0, sizes.mlpWidth],
): { mixer: Mixer } & NormRules & MlpRules {
  const { mixerNorm, mlpNorm } = normRules(at, sizes.width);
  return { mixerNorm, mixer, mlpNorm, ...mlpRules(`${at}mlp.`, sizes, kept) };
}
