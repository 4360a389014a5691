import { scope, type Tensor, type TensorFile } from "@warpfuse/core";
import { attempt, expectArguments, expectDims, expectKeys, expectTensor } from "@warpfuse/core/kit";
import { geluCat } from "@warpfuse/gelu-cat";
import { modulatedLayerNorm, type RopeTable, rope, scaledAdd, silu } from "@warpfuse/ops";
import { sdpa } from "@warpfuse/sdpa-d192";
import { split } from "./concat.ts";
import { inputsOf } from "./linearWeights.ts";
import { type Layer, type LayerOptions, loadLayer, type Parts } from "./loadLayer.ts";

export type HalfDType = "bfloat16" | "float16";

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

const HEAD_SIZE = 128;
const LARGEST_FLOAT16 = 65504;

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

function build(parts: Parts, { eps }: LayerOptions): Omit<FluxSingleBlock, keyof Layer> {
  const names = parts.has("linear1.weight") || parts.has("linear2.weight") ? COMFY : DIFFUSERS;
  const last = parts.linear(names.narrowing, ["width", "width + MLP width"]);
  const [width, hidden] = [last.weight.shape[0], inputsOf(last) - last.weight.shape[0]];
  const [, heads] = parts.share("heads", width / HEAD_SIZE)(1);
  const sizes = [width, width, width, hidden];
  const modulation = parts.project([parts.linear(names.modulation, [3 * width, width])]);
  const widening = parts.project(
    names.widening.map((name, i) => parts.linear(name, [names === COMFY ? 3 * width + hidden : sizes[i], width])),
  );
  const narrowing = parts.project([last]);
  const norms = names.norms.map((name) =>
    parts.keep(parts.tensor(parts.has(`${name}.scale`) ? `${name}.scale` : `${name}.weight`, [HEAD_SIZE])),
  );

  function forward<D extends HalfDType>({ x, condition, cos, sin }: FluxInputs<D>): Tensor<D> {
    const [batch, tokens] = x.shape;
    const byHead = (tensor: Tensor<D>): Tensor<D> => tensor.reshape([batch, tokens, heads, HEAD_SIZE]);
    const [shift, scale, gate] = split(modulation.forward(silu({ x: condition })), 1, [width, width, width]);
    const [q, k, v, mlp] = split(widening.forward(modulatedLayerNorm({ x, scale, shift }, { eps })), 2, sizes);
    for (const [i, it] of [q, k].map(byHead).entries()) rope({ x: it, cos, sin, weight: norms[i] }, { eps, out: it });

    // Attention writes straight into the concatenation, so geluCat has only the MLP's half to do.
    const joined = x.device.empty([batch, tokens, width + hidden], x.dtype);
    const attention = joined.narrow(2, 0, width);
    sdpa<HalfDType>({ q: byHead(q), k: byHead(k), v: byHead(v) }, { out: { out: byHead(attention) } });
    const y = narrowing.forward(geluCat({ attention, mlp }, { out: joined }));
    // Flux's residual outgrows FP16, and one infinity would make the next block's norm NaN.
    return scaledAdd({ x, y, scale: gate }, { clip: x.dtype === "float16" ? LARGEST_FLOAT16 : undefined });
  }

  return {
    width,
    forward(inputs) {
      expectArguments("forward", arguments, 1);
      return attempt("forward", () => {
        expectKeys("inputs", inputs as unknown, ["x", "condition", "cos", "sin"]);
        for (const name of ["x", "condition"] as const) expectTensor(name, inputs[name]);
        expectDims("x", inputs.x, ["B", "S", width]);
        expectDims("condition", inputs.condition, [inputs.x.shape[0], width]);
        return scope(() => forward(inputs));
      });
    },
  };
}

/** A single-stream block of Flux or LongCat, in diffusers' or ComfyUI's naming. */
export async function loadFluxSingleBlock(
  file: TensorFile,
  prefix: string,
  options: LayerOptions = {},
): Promise<FluxSingleBlock> {
  expectArguments("loadFluxSingleBlock", arguments, 3);
  const linears = [DIFFUSERS, COMFY].flatMap((it) => [it.modulation, ...it.widening, it.narrowing]);
  return loadLayer(
    { name: "loadFluxSingleBlock", linears, options: [], build: (parts) => build(parts, options) },
    file,
    prefix,
    options,
  );
}
