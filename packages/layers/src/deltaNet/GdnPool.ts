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
  itemBytes,
  oneOf,
  product,
  retain,
  shapeError,
} from "@warpfuse/core/kit";
import {
  type ActivationDType,
  convCommit,
  createDraftLog,
  createStepLog,
  draftLogShape,
  type GdnState,
  gdnCommit,
  gdnCommitSnapshot,
  gdnStepCommit,
  STEP_LIMITS,
  stepLogShape,
} from "@warpfuse/gdn-verify";

export interface GdnPoolOptions {
  /** The most draft tokens in a step. Default: 4. */
  readonly width?: number;
  /** One state and a log for each request, in place of `width` states. Default: false. */
  readonly deferred?: boolean;
  /** In a deferred pool: the drafts that a log holds before the state is stored, from 1 to 4. Default: 1. */
  readonly logSteps?: number;
  /**
   * A deferred pool whose steps are one launch of `gdnStep`: faster, but not the bits of a prefill. It needs BF16
   * activations, four taps, and heads of at most 128. Default: false.
   */
  readonly fused?: boolean;
  /** Default: `"float32"`. */
  readonly stateDtype?: GdnState["dtype"];
}

export interface CommitInputs {
  /** As for `verify`: `[B, W]`, or `[B]` in a deferred pool. */
  readonly slots: Tensor<"int32" | "int64">;
  /** `[B]`: the last step's accepted tokens, at least 1. */
  readonly accepted: Tensor<"int32" | "int64">;
}

/** Of a pool, or of views into one. */
export const isFused = ({ log }: Pick<GdnPool, "log">): boolean => log?.shape.length === 3;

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
      if (log && isFused(this)) gdnStepCommit({ state, log, slots, accepted });
      else if (log) gdnCommit({ state, log, slots, accepted }, { leastAccepted: 1 });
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

/** Whether a pool of these sizes can be `fused`. */
export function canFuseGdn({
  keySize,
  valueSize,
  taps,
}: Pick<GdnPoolSizes, "keySize" | "valueSize" | "taps">): boolean {
  return Math.max(keySize, valueSize) <= STEP_LIMITS.headSize && taps === STEP_LIMITS.taps;
}

/** The options, checked and with their defaults. */
function settingsOf(sizes: GdnPoolSizes, options: GdnPoolOptions) {
  expectKeys("options", options as unknown, ["width", "deferred", "logSteps", "fused", "stateDtype"]);
  const { logSteps } = options;
  const fused = oneOf(false, true)(options.fused, "fused");
  const deferred = oneOf(false, true)(options.deferred ?? fused, "deferred");
  if (fused && !deferred) throw new WarpfuseError("ERR_ARGUMENT", "a fused pool is always deferred");
  if (logSteps !== undefined && (fused || !deferred))
    throw new WarpfuseError("ERR_ARGUMENT", "logSteps needs deferred, and not fused");
  if (fused && !canFuseGdn(sizes)) {
    const { keySize, valueSize, taps } = sizes;
    const needs = `${STEP_LIMITS.taps} taps and heads of at most ${STEP_LIMITS.headSize}`;
    throw shapeError(`a fused pool needs ${needs}, but the layer has ${taps} and ${keySize} x ${valueSize}`);
  }
  return {
    width: expectInteger("width", options.width ?? 4, 1, 8),
    deferred,
    fused,
    logSteps,
    stateDtype: oneOf("float32", "bfloat16")(options.stateDtype, "stateDtype"),
    // The window holds activations, so their own dtype loses nothing.
    convDtype: fused ? "bfloat16" : "float32",
  } as const;
}

/** The memory that `createGdnPool` takes. */
export function gdnPoolBytes(sizes: GdnPoolSizes, options: GdnPoolOptions = {}): number {
  expectArguments("gdnPoolBytes", arguments, 2);
  const { slots, heads, keySize, valueSize, channels, taps } = sizes;
  const { width, deferred, fused, logSteps, stateDtype, convDtype } = settingsOf(sizes, options);
  const state = [slots, heads, keySize, valueSize];
  const log = fused ? stepLogShape(state) : draftLogShape(state, width, logSteps);
  return (
    product(state) * itemBytes(stateDtype) +
    slots * channels * (width + taps - 2) * itemBytes(convDtype) +
    (deferred ? product(log) * itemBytes("float32") : 0)
  );
}

/** A zeroed pool. `heads` counts the value heads. */
export function createGdnPool(device: Device, sizes: GdnPoolSizes, options: GdnPoolOptions = {}): GdnPool {
  expectArguments("createGdnPool", arguments, 3);
  const { slots, heads, keySize, valueSize, channels, taps } = sizes;
  const { width, deferred, fused, logSteps, stateDtype, convDtype } = settingsOf(sizes, options);
  return scope(() => {
    // Keys and channels run fastest, which the kernels read best.
    const state = device.zeros([slots, heads, valueSize, keySize], stateDtype).permute(0, 1, 3, 2);
    const conv = device.zeros([slots, width + taps - 2, channels], convDtype).permute(0, 2, 1);
    if (!deferred) return new GdnPool(conv, state, undefined, taps);
    const log = fused ? createStepLog(state) : createDraftLog(state, width, { steps: logSteps });
    return new GdnPool(conv, state, log, taps);
  });
}
