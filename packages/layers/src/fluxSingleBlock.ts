import { scope, type Tensor, type TensorFile } from "@warpfuse/core";
import { attempt, expectArguments, expectDims, expectKeys, expectTensor } from "@warpfuse/core/kit";
import { type RopeTable, silu } from "@warpfuse/ops";
import { split } from "./concat.ts";
import { HEAD_SIZE, singleBlock } from "./fluxBlocks.ts";
import { inputsOf, rowsOf } from "./linearWeights.ts";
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
  parts.share("heads", width / HEAD_SIZE);
  const sizes = [width, width, width, hidden];
  const modulation = parts.project([parts.linear(names.modulation, [3 * width, width])]);
  const stored = names.widening.map((name, i) =>
    parts.linear(name, [names === COMFY ? 3 * width + hidden : sizes[i], width]),
  );
  const widening =
    names === COMFY ? [rowsOf(stored[0], [0, 3 * width]), rowsOf(stored[0], [3 * width, hidden])] : stored;
  const block = {
    ...{
      qkv: parts.project(widening.slice(0, -1)),
      up: parts.project(widening.slice(-1)),
      output: parts.project([last]),
    },
    norms: names.norms.map((name) =>
      parts.keep(
        parts.tensor(parts.has(`${name}.scale`) ? `${name}.scale` : `${name}.weight`, [HEAD_SIZE]).cast("float32"),
      ),
    ),
  };

  function forward<D extends HalfDType>({ x, condition, cos, sin }: FluxInputs<D>): Tensor<D> {
    const [out, modulations] = [x.clone(), modulation.forward(silu({ x: condition }), { outDtype: x.dtype })];
    for (let i = 0; i < x.shape[0]; i++)
      scope(() =>
        singleBlock(block, out.select(0, i), split(modulations.select(0, i), 0, [width, width, width]), {
          cos,
          sin,
          eps,
        }),
      );
    return out;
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
