import { type Device, scope, type Tensor } from "@warpfuse/core";
import { attempt, disposeAll, expectInteger, expectKeys, oneOf, retain } from "@warpfuse/core/kit";
import { type ActivationDType, createDraftLog, type GdnState } from "@warpfuse/gdn-verify";

export interface GdnPoolOptions {
  /** The most draft tokens in a step. Default: 4. */
  readonly width?: number;
  /** One state and a log for each request, in place of `width` states. Default: false. */
  readonly deferred?: boolean;
  /** Default: `"float32"`. */
  readonly stateDtype?: GdnState["dtype"];
}

/** What one Gated DeltaNet layer remembers of its requests, by slot. It holds its own handles. */
export class GdnPool implements Disposable {
  readonly conv: Tensor<ActivationDType | "float32">;
  readonly state: GdnState;
  /** Present in a deferred pool. */
  readonly log: Tensor<"float32"> | undefined;

  /** @internal */
  constructor(conv: GdnPool["conv"], state: GdnState, log: GdnPool["log"]) {
    this.conv = retain(conv);
    this.state = retain(state);
    this.log = log && retain(log);
  }

  /** Makes a slot ready for a new request's prefill. */
  clear(slot: number): void {
    attempt("clear", () => expectInteger("slot", slot, 0, this.state.shape[0] - 1));
    for (const tensor of [this.conv, this.state, this.log]) tensor?.select(0, slot).fill(0).dispose();
  }

  dispose(): void {
    disposeAll({ conv: this.conv, state: this.state, ...(this.log && { log: this.log }) });
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

export type GdnPoolSizes = Readonly<Record<"slots" | "heads" | "keySize" | "valueSize" | "channels" | "taps", number>>;

/** A zeroed pool. `heads` counts the value heads. */
export function createGdnPool(device: Device, sizes: GdnPoolSizes, options: GdnPoolOptions = {}): GdnPool {
  const { slots, heads, keySize, valueSize, channels, taps } = sizes;
  expectKeys("options", options as unknown, ["width", "deferred", "stateDtype"]);
  const draft = expectInteger("width", options.width ?? 4, 1, 8);
  const isDeferred = oneOf(false, true)(options.deferred, "deferred");
  const dtype = oneOf("float32", "bfloat16")(options.stateDtype, "stateDtype");
  return scope(() => {
    // Keys run fastest, which verifies a few percent faster than the other layout.
    const state = device.zeros([slots, heads, valueSize, keySize], dtype).permute(0, 1, 3, 2);
    const conv = device.zeros([slots, draft + taps - 2, channels], "float32").permute(0, 2, 1);
    return new GdnPool(conv, state, isDeferred ? createDraftLog(state, draft) : undefined);
  });
}
