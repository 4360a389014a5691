import { scope, type Tensor } from "@warpfuse/core";
import { type MoeExpertsInputs, moeExperts, moeRoute } from "@warpfuse/moe";
import type { OutputFormat } from "@warpfuse/ops";
import type { Activations } from "../formats/WeightFormat.ts";
import type { LinearLayer } from "../LinearLayer.ts";

type Half = Tensor<"bfloat16">;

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
  readonly stacked: StackedExperts;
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

  /** `x` is BF16 `[T, H]`, as the result is. */
  forward(x: Activations): Half {
    const { count, topK, normalize, hasShared } = this.#routing;
    const { router, stacked, apart } = this.#parts;
    return scope(() => {
      const all = router.forward(x, { outDtype: "float32" });
      const sharedGate = hasShared ? all.select(1, count) : undefined;
      const choices = moeRoute({ logits: all.narrow(1, 0, count), sharedGate }, { topK, normalize });
      const shared = apart?.down.forward(apart.gateUp.swiglu(x, apart.down.format));
      return moeExperts({ x: x.data as Half, ...choices, ...stacked, shared });
    });
  }

  [Symbol.dispose](): void {
    const { router, stacked, apart } = this.#parts;
    for (const it of [router, ...Object.values(stacked), ...Object.values(apart ?? {})]) it.dispose();
  }
}
