import { scope, type Tensor, type TensorFile, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  attributed,
  expectArguments,
  expectDims,
  expectKeys,
  expectTensor,
  unexpected,
} from "@warpfuse/core/kit";
import { type HalfDType, type RopeScaling, type RopeTable, readRopeScaling, rmsNorm, rope } from "@warpfuse/ops";
import { sdpa } from "@warpfuse/sdpa-d192";
import { concat, split } from "./concat.ts";
import { checkLayerOptions, type Layer, layerOwning, ownHeads, type ShardedOptions } from "./layerOptions.ts";
import { LayerSource } from "./weights/LayerSource.ts";
import { columnShare, type Loaded, ProjectionRule, rangeOfHeads, rowShare, TensorRule } from "./weights/WeightTable.ts";

export interface MlaOptions extends ShardedOptions {
  /** The config's `rope_scaling` or `rope_parameters`, from which YaRN's scale follows. Give `ropeTable` the same. */
  readonly ropeScaling?: RopeScaling | null;
  /** Of the scores, in place of `ropeScaling`. Default: `192 ** -0.5`. */
  readonly scale?: number;
}

/** All that MLA keeps of the tokens so far. */
export interface MlaCache<D extends HalfDType> {
  /** `[B, S, rank]` */
  readonly latent: Tensor<D>;
  /** `[B, S, 1, 64]`, with its pairs side by side as the checkpoint has them. */
  readonly ropeKey: Tensor<D>;
}

export interface MlaInputs<D extends HalfDType> extends RopeTable {
  /** `[B, S, width]`. The table is for these tokens alone. */
  readonly x: Tensor<D>;
  /** What the call before returned. */
  readonly past?: MlaCache<D>;
}

export interface Mla extends Layer {
  readonly width: number;
  /** Causal attention of `x` over `past` and itself. The cache that it returns holds both. */
  forward<D extends HalfDType>(inputs: MlaInputs<D>): MlaCache<D> & { readonly out: Tensor<D> };
}

const PLAIN_SIZE = 128;
const ROPE_SIZE = 64;
const VALUE_SIZE = 128;
const QUERY_SIZE = PLAIN_SIZE + ROPE_SIZE;
const EXPANDED_SIZE = PLAIN_SIZE + VALUE_SIZE;
const LINEARS = ["q_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj"];

function scaleOf({ scale, ropeScaling }: MlaOptions): number {
  if (scale === undefined) return QUERY_SIZE ** -0.5 * readRopeScaling(ropeScaling).scoreGain;
  if (ropeScaling != null)
    throw new WarpfuseError("ERR_ARGUMENT", "ropeScaling sets the scale, so give one of the two");
  if (Number.isFinite(scale) && scale > 0) return scale;
  throw unexpected("scale", "positive and finite", scale);
}

async function tableOf(source: LayerSource, { communicator }: MlaOptions) {
  const { at, biased } = source;
  const [width, values] = await source.linearShapeOf("o_proj", ["width", "heads * 128"]);
  const heads = values / VALUE_SIZE;
  const own = ownHeads("heads", heads, communicator);
  const [rank] = source.shapeOf("kv_a_layernorm.weight", ["rank"]);
  // Smaller models project queries directly.
  const [queryRank] = source.holdsLinear("q_proj") ? [0] : source.shapeOf("q_a_layernorm.weight", ["rank"]);
  const queryRows = rowShare(rangeOfHeads(own, QUERY_SIZE));
  const shares = {
    q_proj: queryRows,
    q_b_proj: queryRows,
    kv_b_proj: rowShare(rangeOfHeads(own, EXPANDED_SIZE)),
    o_proj: columnShare(rangeOfHeads(own, VALUE_SIZE)),
  };
  const rule = (layers: Record<string, number>, inputs: number): ProjectionRule =>
    new ProjectionRule(at, layers, inputs, { hasBias: biased, shares });
  return {
    compressing: rule({ ...(queryRank > 0 && { q_a_proj: queryRank }), kv_a_proj_with_mqa: rank + ROPE_SIZE }, width),
    queryNorm: queryRank > 0 ? new TensorRule(`${at}q_a_layernorm.weight`, [queryRank]) : undefined,
    latentNorm: new TensorRule(`${at}kv_a_layernorm.weight`, [rank]),
    toQueries: rule({ [queryRank > 0 ? "q_b_proj" : "q_proj"]: heads * QUERY_SIZE }, queryRank || width),
    expanding: rule({ kv_b_proj: heads * EXPANDED_SIZE }, rank),
    narrowing: rule({ o_proj: width }, values),
  };
}

type Weights = Loaded<Awaited<ReturnType<typeof tableOf>>>;

function build(weights: Weights, { eps, communicator, scale }: MlaOptions): Omit<Mla, keyof Layer> {
  const { compressing, queryNorm, latentNorm, toQueries, expanding, narrowing } = weights;
  const width = narrowing.outputs;
  const heads = narrowing.inputs / VALUE_SIZE;
  const rank = expanding.inputs;
  const queryRank = queryNorm?.shape[0] ?? 0;

  function forward<D extends HalfDType>({ x, cos, sin, past }: MlaInputs<D>): MlaCache<D> & { out: Tensor<D> } {
    const [batch, tokens] = x.shape;
    const [queryLatent, rawLatent, rawKey] = split(compressing.forward(x), 2, [queryRank, rank, ROPE_SIZE]);
    const q = toQueries
      .forward(queryNorm ? rmsNorm({ x: queryLatent, weight: queryNorm }, { eps }) : x)
      .reshape([batch, tokens, heads, QUERY_SIZE]);
    const turned = q.narrow(3, PLAIN_SIZE, ROPE_SIZE);
    rope({ x: turned, cos, sin }, { out: turned });

    const after = (earlier: Tensor<D> | undefined, now: Tensor<D>): Tensor<D> =>
      earlier ? concat([earlier, now], 1) : now;
    const latent = after(past?.latent, rmsNorm({ x: rawLatent, weight: latentNorm }, { eps }));
    const ropeKey = after(past?.ropeKey, rope({ x: rawKey.reshape([batch, tokens, 1, ROPE_SIZE]), cos, sin }));
    const [k, v] = split(expanding.forward(latent).reshape([batch, latent.shape[1], heads, EXPANDED_SIZE]), 3, [
      PLAIN_SIZE,
      VALUE_SIZE,
    ]);
    const attention = sdpa<HalfDType>({ q, k, v, kRope: ropeKey }, { causal: true, align: "bottom-right", scale });
    const out = narrowing.forward(attention.out.reshape([batch, tokens, heads * VALUE_SIZE]) as Tensor<D>);
    return { out: communicator?.allReduce(out) ?? out, latent, ropeKey };
  }

  return {
    width,
    forward(inputs) {
      expectArguments("forward", arguments, 1);
      return attempt("forward", () => {
        expectKeys("inputs", inputs as unknown, ["x", "cos", "sin", "past"]);
        const { x, past } = inputs;
        expectTensor("x", x);
        expectDims("x", x, ["B", "S", width]);
        for (const name of past ? (["latent", "ropeKey"] as const) : []) expectTensor(`past.${name}`, past?.[name]);
        expectDims("past.latent", past?.latent, [x.shape[0], "S", rank]);
        expectDims("past.ropeKey", past?.ropeKey, [x.shape[0], past?.latent.shape[1] ?? 0, 1, ROPE_SIZE]);
        return scope(() => forward(inputs));
      });
    },
  };
}

/** An attention layer of DeepSeek V3 or Kimi K2, for prefill, in transformers' naming. */
export async function loadMla(file: TensorFile, prefix: string, options: MlaOptions = {}): Promise<Mla> {
  expectArguments("loadMla", arguments, 3);
  try {
    checkLayerOptions(options, ["ropeScaling", "scale", "communicator"]);
    const scale = scaleOf(options);
    const source = new LayerSource(file, prefix, LINEARS);
    const loaded = await source.load(await tableOf(source, options), options);
    return { ...layerOwning(loaded), ...build(loaded.weights, { ...options, scale }) };
  } catch (error) {
    throw attributed("loadMla", error);
  }
}
