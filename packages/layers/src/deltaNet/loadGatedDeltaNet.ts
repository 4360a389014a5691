import { scope, type Tensor, type TensorFile } from "@warpfuse/core";
import {
  attempt,
  attributed,
  expectArguments,
  expectDims,
  expectInteger,
  expectKeys,
  expectTensor,
  oneOf,
  shapeError,
  unexpected,
} from "@warpfuse/core/kit";
import type { Keeping } from "@warpfuse/gdn-verify";
import type { HalfDType } from "@warpfuse/ops";
import { checkLayerOptions, type Layer, layerOwning, ownHeads, type ShardedOptions } from "../layerOptions.ts";
import { LayerSource } from "../weights/LayerSource.ts";
import { deltaNet } from "./deltaNet.ts";
import { type DeltaNetSizes, type DeltaNetWeights, deltaNetRules, shardedDeltaNet } from "./deltaNetRules.ts";
import { createGdnPool, GdnPool, type GdnPoolOptions } from "./GdnPool.ts";

type Indices = Tensor<"int32" | "int64">;

export interface GatedDeltaNetOptions extends ShardedOptions {
  /** Default: the value heads' size. */
  readonly keyHeadSize?: number;
}

export interface PrefillInputs<D extends HalfDType> extends Keeping {
  /** `[T, width]` */
  readonly x: Tensor<D>;
  readonly pool: GdnPool;
  /** `[B]`. In a snapshot pool, the first of each request's slots. */
  readonly slots: Indices;
  /** `[B + 1]` */
  readonly cuSeqlens: Indices;
}

export interface PrefillOptions {
  /** On tensor cores: far faster, but not the bits of decoding. `keepAfter` needs it. Default: false. */
  readonly chunked?: boolean;
}

export interface VerifyInputs<D extends HalfDType> {
  /** `[T, width]` */
  readonly x: Tensor<D>;
  readonly pool: GdnPool;
  /** `[B, W]`, or `[B]` in a deferred pool. */
  readonly slots: Indices;
  /** `[B]`: the previous step's accepted tokens, at least 1; 1 after a prefill. */
  readonly accepted: Indices;
  readonly cuSeqlens?: Indices;
}

export interface GatedDeltaNet extends Layer {
  readonly width: number;
  /** A zeroed pool. A request needs one slot if the pool is deferred, else one for each draft token. */
  createPool(slots: number, options?: GdnPoolOptions): GdnPool;
  prefill<D extends HalfDType>(inputs: PrefillInputs<D>, options?: PrefillOptions): Tensor<D>;
  verify<D extends HalfDType>(inputs: VerifyInputs<D>): Tensor<D>;
}

const LINEARS = ["in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a", "in_proj_qkvz", "in_proj_ba", "out_proj"];

/** Of the whole layer, before it is sharded. */
function sizesOf(source: LayerSource, { keyHeadSize }: GatedDeltaNetOptions): DeltaNetSizes {
  const [valueSize] = source.shapeOf("norm.weight", ["Dv"]);
  const [channels, , taps] = source.shapeOf("conv1d.weight", ["C", 1, "taps"]);
  const [heads] = source.shapeOf("A_log", ["Hv"]);
  const keySize = expectInteger("keyHeadSize", keyHeadSize ?? valueSize, 1);
  const keyHeads = (channels - heads * valueSize) / 2 / keySize;
  return { keyHeads, keySize, heads, valueSize, channels, taps };
}

function build(
  weights: DeltaNetWeights,
  sizes: DeltaNetSizes,
  { eps, communicator }: GatedDeltaNetOptions,
): Omit<GatedDeltaNet, keyof Layer> {
  const width = weights.output.outputs;

  function run<D extends HalfDType>(inputs: PrefillInputs<D> | VerifyInputs<D>, chunked?: boolean): Tensor<D> {
    const { x, pool, ...batch } = inputs;
    expectTensor("x", x);
    expectTensor("slots", batch.slots);
    if (!(pool instanceof GdnPool)) throw unexpected("pool", "from createPool", pool);
    // The convolution's state is written first, so what the recurrence would refuse is refused here.
    expectTensor("pool.state", pool.state);
    expectDims("pool.state", pool.state, ["P", sizes.heads, sizes.keySize, sizes.valueSize]);
    expectDims("x", x, ["T", width]);
    expectDims("slots", batch.slots, "accepted" in batch && batch.accepted && !pool.log ? ["B", pool.width] : ["B"]);
    return scope(() => {
      const out = deltaNet(weights, sizes, x, [{ ...batch, rows: x.shape[0] }], pool, { eps, chunked });
      return communicator?.allReduce(out) ?? out;
    });
  }

  return {
    width,

    createPool(slots, options) {
      expectArguments("createPool", arguments, 2);
      return attempt("createPool", () => createGdnPool(weights.norm.device, { ...sizes, slots }, options));
    },

    prefill(inputs, options = {}) {
      expectArguments("prefill", arguments, 2);
      return attempt("prefill", () => {
        expectKeys("inputs", inputs as unknown, ["x", "pool", "slots", "cuSeqlens", "keepAfter", "keepSlots"]);
        expectKeys("options", options as unknown, ["chunked"]);
        const chunked = oneOf(false, true)(options.chunked, "chunked");
        if ((inputs.keepAfter || inputs.keepSlots) && !chunked)
          throw unexpected("chunked", "true to keep a state", chunked);
        return run(inputs, chunked);
      });
    },

    verify(inputs) {
      expectArguments("verify", arguments, 1);
      return attempt("verify", () => {
        expectKeys("inputs", inputs as unknown, ["x", "pool", "slots", "cuSeqlens", "accepted"]);
        expectTensor("accepted", inputs.accepted);
        return run(inputs);
      });
    },
  };
}

/** A linear-attention layer of Qwen3.5 or Qwen3-Next, in transformers' naming. */
export async function loadGatedDeltaNet(
  file: TensorFile,
  prefix: string,
  options: GatedDeltaNetOptions = {},
): Promise<GatedDeltaNet> {
  expectArguments("loadGatedDeltaNet", arguments, 3);
  try {
    checkLayerOptions(options, ["keyHeadSize", "communicator"]);
    const source = new LayerSource(file, prefix, LINEARS);
    const sizes = sizesOf(source, options);
    const { keyHeads, heads, valueSize } = sizes;
    const shard = {
      keyHeads: ownHeads("key heads", keyHeads, options.communicator),
      valueHeads: ownHeads("value heads", heads, options.communicator),
    };
    if (heads % keyHeads !== 0) throw shapeError(`${keyHeads} key heads cannot share ${heads} value heads equally`);
    const [width] = await source.linearShapeOf("out_proj", ["width", heads * valueSize]);
    const variant = { isInterleaved: source.holdsLinear("in_proj_qkvz"), biased: source.biased };
    const loaded = await source.load(deltaNetRules(source.at, width, sizes, shard, variant), options);
    return { ...layerOwning(loaded), ...build(loaded.weights, shardedDeltaNet(sizes, shard), options) };
  } catch (error) {
    throw attributed("loadGatedDeltaNet", error);
  }
}
