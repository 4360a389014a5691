import { type FloatDType, scope, type Tensor, type TensorFile } from "@warpfuse/core";
import {
  attempt,
  expectArguments,
  expectDims,
  expectInteger,
  expectKeys,
  expectTensor,
  oneOf,
  shapeError,
  unexpected,
} from "@warpfuse/core/kit";
import {
  convPrefill,
  convVerify,
  type GdnTokens,
  gatedRmsNorm,
  gdnChunked,
  gdnPrefill,
  gdnVerify,
  gdnVerifyDeferred,
  type Keeping,
} from "@warpfuse/gdn-verify";
import { concat, split } from "./concat.ts";
import type { HalfDType } from "./fluxSingleBlock.ts";
import { createGdnPool, GdnPool, type GdnPoolOptions } from "./GdnPool.ts";
import { columnsOf, rowsOf, type Weights } from "./linearWeights.ts";
import { type Layer, loadLayer, type Parts, type ShardedOptions } from "./loadLayer.ts";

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

const SEPARATE = ["in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a"];
const INTERLEAVED = ["in_proj_qkvz", "in_proj_ba"];
const LINEARS = [...SEPARATE, ...INTERLEAVED, "out_proj"];
const GATES = ["in_proj_b", "in_proj_a", "in_proj_ba"];

/** Of the whole layer, before it is sharded. */
type Sizes = Readonly<Record<"width" | "keyHeads" | "keySize" | "heads" | "valueSize", number>>;

/** This rank's rows for q, k, v, z, b and a, from Qwen3.5's four matrices. */
function separateInputs(parts: Parts, { width, keyHeads, keySize, heads, valueSize }: Sizes): Weights[] {
  const [ofKeys, ofValues] = [parts.share("key heads", keyHeads), parts.share("value heads", heads)];
  const [keys, values] = [keyHeads * keySize, heads * valueSize];
  const [mixed, gate, b, a] = [2 * keys + values, values, heads, heads].map((rows, i) =>
    parts.linear(SEPARATE[i], [rows, width]),
  );
  return [
    ...[ofKeys(keySize), ofKeys(keySize, keys), ofValues(valueSize, 2 * keys)].map((it) => rowsOf(mixed, it)),
    rowsOf(gate, ofValues(valueSize)),
    rowsOf(b, ofValues(1)),
    rowsOf(a, ofValues(1)),
  ];
}

/** The same from Qwen3-Next's two, which hold all of one key head's rows before the next head's. */
function interleavedInputs(parts: Parts, { width, keyHeads, keySize, heads, valueSize }: Sizes): Weights[] {
  const [[firstHead, count], group] = [parts.share("key heads", keyHeads)(1), heads / keyHeads];
  const fields = [
    [keySize, keySize, group * valueSize, group * valueSize],
    [group, group],
  ];
  return fields.flatMap((sizes, matrix) => {
    const startOf = (field: number): number => sizes.slice(0, field).reduce((a, b) => a + b, 0);
    const perHead = startOf(sizes.length);
    const whole = parts.linear(INTERLEAVED[matrix], [keyHeads * perHead, width]);
    return sizes.flatMap((size, field) =>
      Array.from({ length: count }, (_, i) => rowsOf(whole, [(firstHead + i) * perHead + startOf(field), size])),
    );
  });
}

/** This rank's weights, with the input projections as one. */
function loadWeights(parts: Parts, { keyHeadSize }: GatedDeltaNetOptions) {
  const [norm, filters] = [parts.tensor("norm.weight", ["Dv"]), parts.tensor("conv1d.weight", ["C", 1, "taps"])];
  const [[allHeads], [valueSize], [channels]] = [parts.tensor("A_log", ["Hv"]).shape, norm.shape, filters.shape];
  const keySize = expectInteger("keyHeadSize", keyHeadSize ?? valueSize, 1);
  const [allValues, allKeys] = [allHeads * valueSize, (channels - allHeads * valueSize) / 2];
  const keyHeads = allKeys / keySize;
  const [ofKeys, ofValues] = [parts.share("key heads", keyHeads), parts.share("value heads", allHeads)];
  if (allHeads % keyHeads !== 0) throw shapeError(`${keyHeads} key heads cannot share ${allHeads} value heads equally`);
  const qkv = [ofKeys(keySize), ofKeys(keySize, allKeys), ofValues(valueSize, 2 * allKeys)];

  const last = parts.linear("out_proj", ["width", allValues]);
  const [width] = last.weight.shape;
  const inputsOf = parts.has("in_proj_qkvz.weight") ? interleavedInputs : separateInputs;
  const inputs = inputsOf(parts, { width, keyHeads, keySize, heads: allHeads, valueSize });
  const [aLog, dtBias] = ["A_log", "dt_bias"].map((name) =>
    parts.keep(parts.tensor(name, [allHeads]).narrow(0, ...ofValues(1))),
  );
  const ownChannels = (whole: Tensor<FloatDType>): Tensor<FloatDType> =>
    parts.keep(
      concat(
        qkv.map((it) => whole.narrow(0, ...it)),
        0,
      ),
    );
  return {
    ...{ width, keySize, valueSize, keyHeads: ofKeys(1)[1], heads: ofValues(1)[1], aLog, dtBias },
    norm: parts.keep(norm),
    filter: {
      weight: ownChannels(filters.select(1, 0)),
      bias: parts.has("conv1d.bias") ? ownChannels(parts.tensor("conv1d.bias", [channels])) : undefined,
    },
    widening: parts.project(inputs),
    narrowing: parts.project([columnsOf(last, ofValues(valueSize))]),
  };
}

function build(parts: Parts, options: GatedDeltaNetOptions): Omit<GatedDeltaNet, keyof Layer> {
  const { width, keyHeads, keySize, heads, valueSize, aLog, dtBias, norm, filter, widening, narrowing } = loadWeights(
    parts,
    options,
  );
  const [channels, taps] = filter.weight.shape;
  const { eps, communicator } = options;

  function mix<D extends HalfDType>(
    x: Tensor<D>,
    convolve: (x: Tensor<D>) => Tensor<D>,
    recur: (tokens: GdnTokens<D>) => Tensor<D>,
  ): Tensor<D> {
    const [tokens] = x.shape;
    const [mixed, gate, b, a] = split(widening.forward(x), 1, [channels, heads * valueSize, heads, heads]);
    const [q, k, v] = split(convolve(mixed), 1, [keyHeads * keySize, keyHeads * keySize, heads * valueSize]);
    const [keyShape, valueShape] = [
      [tokens, keyHeads, keySize],
      [tokens, heads, valueSize],
    ];
    const read = recur({
      q: q.reshape(keyShape),
      k: k.reshape(keyShape),
      v: v.reshape(valueShape),
      a,
      b,
      aLog,
      dtBias,
    });
    const gated = gatedRmsNorm({ x: read, gate: gate.reshape(valueShape), weight: norm }, { eps });
    const out = narrowing.forward(gated.reshape([tokens, heads * valueSize]));
    return communicator?.allReduce(out) ?? out;
  }

  function checked<T>(name: string, inputs: PrefillInputs<HalfDType> | VerifyInputs<HalfDType>, run: () => T): T {
    return attempt(name, () => {
      expectKeys("inputs", inputs as unknown, [
        "x",
        "pool",
        "slots",
        "cuSeqlens",
        ...(name === "verify" ? ["accepted"] : ["keepAfter", "keepSlots"]),
      ]);
      for (const input of ["x", "slots"] as const) expectTensor(input, inputs[input]);
      const { x, pool, slots } = inputs;
      if (!(pool instanceof GdnPool)) throw unexpected("pool", "from createPool", pool);
      // The convolution's state is written first, so what the recurrence would refuse is refused here.
      expectTensor("pool.state", pool.state);
      expectDims("pool.state", pool.state, ["P", heads, keySize, valueSize]);
      expectDims("x", x, ["T", width]);
      expectDims("slots", slots, name === "verify" && !pool.log ? ["B", pool.width] : ["B"]);
      return scope(run);
    });
  }

  return {
    width,

    createPool(slots, poolOptions) {
      expectArguments("createPool", arguments, 2);
      return attempt("createPool", () =>
        createGdnPool(norm.device, { slots, heads, keySize, valueSize, channels, taps }, poolOptions),
      );
    },

    prefill(inputs, prefillOptions = {}) {
      expectArguments("prefill", arguments, 2);
      return checked("prefill", inputs, () => {
        expectKeys("options", prefillOptions as unknown, ["chunked"]);
        const isChunked = oneOf(false, true)(prefillOptions.chunked, "chunked");
        const { x, pool, keepAfter, keepSlots, ...indices } = inputs;
        if ((keepAfter || keepSlots) && !isChunked) throw unexpected("chunked", "true to keep a state", isChunked);
        const keeping = { keepAfter, keepSlots };
        return mix(
          x,
          (it) => convPrefill({ x: it, ...filter, state: pool.conv, ...indices, ...keeping }),
          (it) =>
            isChunked
              ? gdnChunked({ ...it, state: pool.state, ...indices, ...keeping })
              : gdnPrefill({ ...it, state: pool.state, ...indices }),
        );
      });
    },

    verify(inputs) {
      expectArguments("verify", arguments, 1);
      return checked("verify", inputs, () => {
        const {
          x,
          pool: { conv, state, log },
          ...indices
        } = inputs;
        const slots = log ? indices.slots : indices.slots.select(1, 0);
        return mix(
          x,
          (it) => convVerify({ x: it, ...filter, state: conv, ...indices, slots }),
          (it) =>
            log
              ? gdnVerifyDeferred({ ...it, state, log, ...indices }, { leastAccepted: 1 })
              : gdnVerify({ ...it, state, ...indices }),
        );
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
  const recipe = {
    name: "loadGatedDeltaNet",
    linears: LINEARS,
    floatInFp8: GATES,
    options: ["keyHeadSize", "communicator"],
  };
  return loadLayer({ ...recipe, build: (parts) => build(parts, options) }, file, prefix, options);
}
