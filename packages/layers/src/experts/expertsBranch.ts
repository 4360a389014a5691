import type { FloatDType, Tensor } from "@warpfuse/core";
import type { OffsetNormOptions } from "@warpfuse/ops";
import { normedBranch, type ResidualStream } from "../decoderLayer.ts";
import type { Experts } from "./Experts.ts";

export interface ExpertsMlp {
  readonly mlpNorm: Tensor<FloatDType>;
  readonly experts: Experts;
}

/** The half of a layer with a mixture of experts. Use it in a scope. */
export function expertsBranch(
  stream: ResidualStream,
  { mlpNorm, experts }: ExpertsMlp,
  norm: OffsetNormOptions,
): Required<ResidualStream> {
  const routed = experts.normAndRoute(stream, mlpNorm, norm);
  if (!routed) return normedBranch(stream, mlpNorm, norm, experts, (x) => experts.forward(x));
  return { x: experts.forward({ data: routed.data }, routed), residual: routed.sum ?? stream.x };
}
