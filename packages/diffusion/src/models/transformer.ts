// The transformer of Flux and LongCat: joint blocks on two streams, then single blocks on both together.
import { type Device, scope, type Tensor } from "@warpfuse/core";
import { jointBlock, type LinearLayer, singleBlock, split } from "@warpfuse/layers";
import { adaLayerNorm, scaledAdd, silu } from "@warpfuse/ops";
import type { Blueprint, Half, Latents, StepInputs, Transformer } from "./networks.ts";
import { timeFeatures } from "./timeFeatures.ts";
import type { TransformerConfig } from "./transformerConfig.ts";
import { COMFY_EXTRAS, withWideNorms } from "./transformerFiles.ts";
import { type TransformerWeights, transformerNamings, transformerTable } from "./transformerTable.ts";

interface Model extends TransformerWeights {
  readonly width: number;
  /** Of attention. */
  readonly precision: "float" | "fp8";
}

function modulations(model: Model, device: Device, sigmas: readonly number[], guidance: number, pooled?: Half): Half {
  const { width } = model;
  const steps = sigmas.length;
  return scope(() => {
    const embed = ([first, second]: readonly LinearLayer[], x: Half): Tensor<"float32"> =>
      second.forward(silu({ x: first.forward(x) }), { outDtype: "float32" }).reshape([1, steps, width]);
    const parts = [embed(model.time, timeFeatures(device, sigmas))];
    if (model.guidance)
      parts.push(
        embed(
          model.guidance,
          timeFeatures(
            device,
            sigmas.map(() => guidance),
          ),
        ),
      );
    if (model.pooled && pooled) {
      const repeated = device.empty([steps, pooled.shape[0]], "bfloat16");
      for (let i = 0; i < steps; i++) repeated.select(0, i).copyFrom(pooled);
      parts.push(embed(model.pooled, repeated));
    }
    const scale = device.empty([width], "float32").fill(1);
    const condition = silu({ x: parts.reduce((x, y) => scaledAdd({ x, y, scale })) }).cast("bfloat16");
    const sizes = model.modulations.map(({ outputs }) => outputs);
    const all = device.empty([1, steps, sizes.reduce((sum, it) => sum + it)], "bfloat16");
    for (const [i, part] of split(all, 2, sizes).entries()) model.modulations[i].forward(condition, { out: part });
    return all.reshape([steps, -1, width]);
  });
}

function velocity(model: Model, { text, image, modulation, cos, sin }: StepInputs, noisy: number): Latents {
  return scope(() => {
    const [textTokens] = text.shape;
    const [imageTokens] = image.shape;
    const context = { cos, sin, precision: model.precision };
    const x = text.device.empty([textTokens + imageTokens, model.width], "bfloat16");
    const [ofText, ofImage] = split(x, 0, [textTokens, imageTokens]);
    ofText.copyFrom(text);
    model.image.forward(image, { out: ofImage });
    let used = 0;
    const next = (length: number): Half[] => Array.from({ length }, () => modulation.select(0, used++));
    for (const block of model.joint) scope(() => jointBlock(block, x, textTokens, [next(6), next(6)], context));
    for (const block of model.single) {
      // After the last block only the noisy tokens are read.
      const wanted = block === model.single.at(-1) ? ([textTokens, noisy] as const) : undefined;
      scope(() => singleBlock(block, x, next(3), context, wanted));
    }
    const [scale, shift] = next(2);
    const normed = adaLayerNorm({ x: ofImage.narrow(0, 0, noisy), shift, scale });
    return model.output.forward(normed, { outDtype: "float32" });
  });
}

/** In the naming that the `stored` tensors show. Only the blocks are quantised: the rest would double the error. */
export function fluxTransformer(config: TransformerConfig, stored: readonly string[]): Blueprint<Transformer> {
  const { width, ropeAxes } = config;
  const { blocks, floats } = transformerTable(config, stored);
  return {
    groups: [{ table: blocks, isQuantizable: true, prepare: withWideNorms }, { table: floats }],
    namings: transformerNamings(config),
    unread: COMFY_EXTRAS,
    assemble(loaded, { attention }) {
      const model: Model = {
        ...loaded(blocks),
        ...loaded(floats),
        width,
        precision: attention ?? "float",
      };
      return {
        ropeAxes,
        embedText: (embeddings) => model.text.forward(embeddings),
        modulations: (...args) => modulations(model, ...args),
        velocity: (inputs, noisy) => velocity(model, inputs, noisy),
        // A joint block holds the most: 14 rows of the width for each token, with a text of the longest kind.
        stepBytes: (noisy, references) => 2 * 14 * width * (noisy + references + 1024),
      };
    },
  };
}
