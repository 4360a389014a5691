import { type Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  disposeAll,
  expectArguments,
  expectDims,
  expectInteger,
  expectKeys,
  expectMethodArguments,
  expectTensor,
  oneOf,
  retain,
} from "@warpfuse/core/kit";
import {
  type ActivationDType,
  convCommit,
  createDraftLog,
  type GdnState,
  gdnCommit,
  gdnCommitSnapshot,
} from "@warpfuse/gdn-verify";

export interface GdnPoolOptions {
  /** The most draft tokens in a step. Default: 4. */
  readonly width?: number;
  /** One state and a log for each request, in place of `width` states. Default: false. */
  readonly deferred?: boolean;
  /** In a deferred pool: the drafts that a log holds before the state is stored, from 1 to 4. Default: 1. */
  readonly logSteps?: number;
  /** Default: `"float32"`. */
  readonly stateDtype?: GdnState["dtype"];
}

export interface CommitInputs {
  /** As for `verify`: `[B, W]`, or `[B]` in a deferred pool. */
  readonly slots: Tensor<"int32" | "int64">;
  /** `[B]`: the last step's accepted tokens, at least 1. */
  readonly accepted: Tensor<"int32" | "int64">;
}

/** What one Gated DeltaNet layer remembers of its requests, by slot. It holds its own handles. */
export class GdnPool implements Disposable {
  readonly conv: Tensor<ActivationDType | "float32">;
  readonly state: GdnState;
  /** Present in a deferred pool. */
  readonly log: Tensor<"float32"> | undefined;
  readonly #taps: number;

  /** @internal */
  constructor(conv: GdnPool["conv"], state: GdnState, log: GdnPool["log"], taps: number) {
    this.conv = retain(conv);
    this.state = retain(state);
    this.log = log && retain(log);
    this.#taps = taps;
  }

  /** The most draft tokens in a step. */
  get width(): number {
    return this.conv.shape[2] - this.#taps + 2;
  }

  /**
   * Settles the last `verify`, so that a prefill on each request's first slot goes on from its accepted token.
   * After that `accepted` is 1, as after a prefill.
   */
  commit(inputs: CommitInputs): void {
    expectMethodArguments("commit", arguments, 1);
    attempt("commit", () => {
      expectKeys("inputs", inputs as unknown, ["slots", "accepted"]);
      const { slots, accepted } = inputs;
      const { conv, state, log } = this;
      // The recurrent state is written first, so what only the convolution would refuse is refused here.
      expectTensor("pool.conv", conv);
      expectTensor("slots", slots);
      expectDims("slots", slots, log ? ["B"] : ["B", this.width]);
      if (log) gdnCommit({ state, log, slots, accepted }, { leastAccepted: 1 });
      else gdnCommitSnapshot({ state, slots, accepted });
      scope(() => convCommit({ state: conv, slots: log ? slots : slots.select(1, 0), accepted }, { taps: this.#taps }));
    });
  }

  /** Makes a slot ready for a new request's prefill. */
  clear(slot: number): void {
    expectMethodArguments("clear", arguments, 1);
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
  expectArguments("createGdnPool", arguments, 3);
  const { slots, heads, keySize, valueSize, channels, taps } = sizes;
  expectKeys("options", options as unknown, ["width", "deferred", "logSteps", "stateDtype"]);
  const draft = expectInteger("width", options.width ?? 4, 1, 8);
  const isDeferred = oneOf(false, true)(options.deferred, "deferred");
  if (options.logSteps !== undefined && !isDeferred) throw new WarpfuseError("ERR_ARGUMENT", "logSteps needs deferred");
  const dtype = oneOf("float32", "bfloat16")(options.stateDtype, "stateDtype");
  return scope(() => {
    // Keys run fastest, which verifies a few percent faster than the other layout.
    const state = device.zeros([slots, heads, valueSize, keySize], dtype).permute(0, 1, 3, 2);
    const conv = device.zeros([slots, draft + taps - 2, channels], "float32").permute(0, 2, 1);
    return new GdnPool(
      conv,
      state,
      isDeferred ? createDraftLog(state, draft, { steps: options.logSteps }) : undefined,
      taps,
    );
  });
}
