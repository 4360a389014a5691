import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import {
  type Routing as Choices,
  type MoeExpertsInputs,
  moeExperts,
  moeNormRoute,
  moeRoute,
  type NormedRouting,
} from "@warpfuse/moe";
import type { OffsetNormOptions, OutputFormat } from "@warpfuse/ops";
import type { Activations } from "../formats/WeightFormat.ts";
import type { LinearLayer } from "../LinearLayer.ts";

type Half = Tensor<"bfloat16">;

/** Past this, `moeNormRoute` has more blocks than an H100 has SMs, and each of them norms its tokens again. */
const MOST_FUSED_TOKENS = 56;

/** The weights among `moeExperts`' inputs. */
export type StackedExperts = Omit<MoeExpertsInputs, "x" | "ids" | "weights" | "shared">;

/** How tokens choose among `count` routed experts. */
export interface Routing {
  readonly count: number;
  readonly topK: number;
  readonly normalize: boolean;
  readonly hasShared: boolean;
}

export interface ExpertsParts {
  /** Its outputs are a logit for each routed expert, then the shared expert's, and perhaps padding. */
  readonly router: LinearLayer;
  /** Where the router is BF16: its rows, without the padding. */
  readonly routerRows?: Half;
  readonly stacked: StackedExperts;
  /** Whether the checkpoint asks for 16-bit activations beside FP8 experts. */
  readonly weightOnly: boolean;
  /** A shared expert that is not the last of the stacked ones. */
  readonly apart?: Readonly<Record<"gateUp" | "down", LinearLayer>>;
}

/** A mixture of SwiGLU experts, in place of a dense MLP. It owns its parts. */
export class Experts implements Disposable {
  /** Experts read floats, whatever their weights' format. */
  readonly format: OutputFormat = {};
  readonly #routing: Routing;
  readonly #parts: ExpertsParts;

  /** @internal */
  constructor(routing: Routing, parts: ExpertsParts) {
    this.#routing = routing;
    this.#parts = parts;
  }

  /** The norm before the experts, and the routing, in one launch. Undefined where that cannot be, or would be slower. */
  normAndRoute(
    { x, residual }: { readonly x: Half; readonly residual?: Half },
    weight: Tensor<FloatDType>,
    norm: OffsetNormOptions,
  ): NormedRouting | undefined {
    const { topK, normalize, hasShared } = this.#routing;
    const router = this.#parts.routerRows;
    if (!router || weight.dtype !== "bfloat16" || x.shape[0] > MOST_FUSED_TOKENS) return undefined;
    return moeNormRoute({ x, residual, norm: weight as Half, router }, { ...norm, topK, normalize, hasShared });
  }

  #route(x: Activations): Choices {
    const { count, topK, normalize, hasShared } = this.#routing;
    const all = this.#parts.router.forward(x, { outDtype: "float32" });
    const sharedGate = hasShared ? all.select(1, count) : undefined;
    return moeRoute({ logits: all.narrow(1, 0, count), sharedGate }, { topK, normalize });
  }

  /** `x` is BF16 `[T, H]`, as the result is. Without `choices`, it routes the tokens first. */
  forward(x: Activations, choices?: Choices): Half {
    const { stacked, apart, weightOnly } = this.#parts;
    return scope(() => {
      const { ids, weights } = choices ?? this.#route(x);
      const shared = apart?.down.forward(apart.gateUp.swiglu(x, apart.down.format));
      return moeExperts({ x: x.data as Half, ids, weights, ...stacked, shared }, { weightOnly });
    });
  }

  [Symbol.dispose](): void {
    const { router, routerRows, stacked, apart } = this.#parts;
    routerRows?.dispose();
    for (const it of [router, ...Object.values(stacked), ...Object.values(apart ?? {})]) it.dispose();
  }
}
