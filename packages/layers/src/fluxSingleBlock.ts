import { scope, type Tensor, type TensorFile } from "@warpfuse/core";
import { attempt, attributed, expectArguments, expectDims, expectKeys, expectTensor } from "@warpfuse/core/kit";
import { type HalfDType, type RopeTable, silu } from "@warpfuse/ops";
import { split } from "./concat.ts";
import { HEAD_SIZE, singleBlock } from "./fluxBlocks.ts";
import { checkLayerOptions, type Layer, type LayerOptions, layerOwning, ownHeads } from "./layerOptions.ts";
import { LayerSource } from "./weights/LayerSource.ts";
import { type Loaded, ProjectionRule, rowShare, type Share, TensorRule } from "./weights/WeightTable.ts";

export interface FluxInputs<D extends HalfDType> extends RopeTable {
  /** `[B, S, width]`: text tokens, then image tokens. */
  readonly x: Tensor<D>;
  /** `[B, width]`: the embedded timestep, guidance and pooled text. */
  readonly condition: Tensor<D>;
}

export interface FluxSingleBlock extends Layer {
  readonly width: number;
  forward<D extends HalfDType>(inputs: FluxInputs<D>): Tensor<D>;
}

const DIFFUSERS = {
  modulation: "norm.linear",
  widening: ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"],
  narrowing: "proj_out",
  norms: ["attn.norm_q", "attn.norm_k"],
};
const COMFY: typeof DIFFUSERS = {
  modulation: "modulation.lin",
  widening: ["linear1"],
  narrowing: "linear2",
  norms: ["norm.query_norm", "norm.key_norm"],
};

const LINEARS = [DIFFUSERS, COMFY].flatMap((it) => [it.modulation, ...it.widening, it.narrowing]);

async function tableOf(source: LayerSource) {
  const { at, biased } = source;
  const names = source.holdsLinear("linear1") || source.holdsLinear("linear2") ? COMFY : DIFFUSERS;
  const [width, joined] = await source.linearShapeOf(names.narrowing, ["width", "width + MLP width"]);
  const hidden = joined - width;
  ownHeads("heads", width / HEAD_SIZE);
  const rule = (layers: Record<string, number>, inputs = width, shares?: Record<string, Share>): ProjectionRule =>
    new ProjectionRule(at, layers, inputs, { hasBias: biased, shares });
  const rowsOfFused = (first: number, count: number): ProjectionRule =>
    rule({ linear1: 3 * width + hidden }, width, { linear1: rowShare([first, count]) });
  const [q, k, v, up] = names.widening;
  return {
    output: rule({ [names.narrowing]: width }, joined),
    modulation: rule({ [names.modulation]: 3 * width }),
    qkv: names === COMFY ? rowsOfFused(0, 3 * width) : rule({ [q]: width, [k]: width, [v]: width }),
    up: names === COMFY ? rowsOfFused(3 * width, hidden) : rule({ [up]: hidden }),
    norms: names.norms.map(
      (name) => new TensorRule(`${at}${name}.${source.holds(`${name}.scale`) ? "scale" : "weight"}`, [HEAD_SIZE]),
    ),
  };
}

type Weights = Loaded<Awaited<ReturnType<typeof tableOf>>>;

function forward<D extends HalfDType>(block: Weights, inputs: FluxInputs<D>, { eps }: LayerOptions): Tensor<D> {
  const width = block.output.outputs;
  expectKeys("inputs", inputs as unknown, ["x", "condition", "cos", "sin"]);
  const { x, condition, cos, sin } = inputs;
  expectTensor("x", x);
  expectTensor("condition", condition);
  expectDims("x", x, ["B", "S", width]);
  expectDims("condition", condition, [x.shape[0], width]);

  const out = x.clone();
  const modulations = block.modulation.forward(silu({ x: condition }), { outDtype: x.dtype });
  for (let i = 0; i < x.shape[0]; i++) {
    const own = split(modulations.select(0, i), 0, [width, width, width]);
    scope(() => singleBlock(block, out.select(0, i), own, { cos, sin, eps }));
  }
  return out;
}

/** A single-stream block of Flux or LongCat, in diffusers' or ComfyUI's naming. */
export async function loadFluxSingleBlock(
  file: TensorFile,
  prefix: string,
  options: LayerOptions = {},
): Promise<FluxSingleBlock> {
  expectArguments("loadFluxSingleBlock", arguments, 3);
  try {
    checkLayerOptions(options, []);
    const { eps } = options;
    const source = new LayerSource(file, prefix, LINEARS);
    const loaded = await source.load(await tableOf(source), options);
    return {
      ...layerOwning(loaded),
      width: loaded.weights.output.outputs,
      forward(inputs) {
        expectArguments("forward", arguments, 1);
        return attempt("forward", () => scope(() => forward(loaded.weights, inputs, { eps })));
      },
    };
  } catch (error) {
    throw attributed("loadFluxSingleBlock", error);
  }
}
