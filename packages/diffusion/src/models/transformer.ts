// The transformer of Flux and LongCat: joint blocks on two streams, then single blocks on both together.
import { scope, type Tensor } from "@warpfuse/core";
import { jointBlock, type Projection, singleBlock, split } from "@warpfuse/layers";
import { adaLayerNorm, type RopeTable, scaledAdd, silu } from "@warpfuse/ops";
import { TIME_WIDTH, type TransformerConfig } from "./transformerConfig.ts";
import type { TransformerWeights } from "./transformerTable.ts";

export type Half = Tensor<"bfloat16">;

export interface Transformer extends TransformerWeights {
  readonly config: TransformerConfig;
  /** Of attention. */
  readonly precision: "float" | "fp8";
}

export interface StepInputs extends RopeTable {
  /** `[T, width]`, after the text's embedder. */
  readonly text: Half;
  /** `[S, 64]`: the noisy tokens, then any of a reference. */
  readonly image: Half;
  /** One row of `modulationsOf`. */
  readonly modulation: Half;
}

/** The angles are exact, where diffusers in BF16 rounds the time first. */
function timeFeatures(value: number): number[] {
  const angles = Array.from({ length: TIME_WIDTH / 2 }, (_, i) => 1000 * value * 10_000 ** ((-2 * i) / TIME_WIDTH));
  return [...angles.map(Math.cos), ...angles.map(Math.sin)];
}

/** `[steps, chunks, width]`: every block's shifts, scales and gates for all steps, so that their weights are read once. */
export function modulationsOf(
  model: Transformer,
  device: Tensor["device"],
  sigmas: readonly number[],
  guidance: number,
  pooled?: Half,
): Half {
  const [steps, { width }] = [sigmas.length, model.config];
  return scope(() => {
    const features = (values: readonly number[]): Half =>
      device.tensor(values.flatMap(timeFeatures), [steps, TIME_WIDTH], "bfloat16");
    const embed = ([first, second]: readonly Projection[], x: Half): Tensor<"float32"> =>
      second.forward(silu({ x: first.forward(x) }), { outDtype: "float32" }).reshape([1, steps, width]);
    const parts = [embed(model.time, features(sigmas))];
    if (model.guidance) parts.push(embed(model.guidance, features(sigmas.map(() => guidance))));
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

/** About the activations of a step, with a text of the longest kind: a joint block's are the most. */
export function stepBytes({ config }: Transformer, imageTokens: number): number {
  return 2 * 14 * config.width * (imageTokens + 1024);
}

/** The velocity of the image's first `noisy` tokens, `[noisy, 64]`. */
export function velocity(
  model: Transformer,
  { text, image, modulation, cos, sin }: StepInputs,
  noisy: number,
): Tensor<"float32"> {
  return scope(() => {
    const [lengths, context] = [[text.shape[0], image.shape[0]], { cos, sin, precision: model.precision }];
    const x = text.device.empty([lengths[0] + lengths[1], model.config.width], "bfloat16");
    const [ofText, ofImage] = split(x, 0, lengths);
    ofText.copyFrom(text);
    model.image.forward(image, { out: ofImage });
    let used = 0;
    const next = (length: number): Half[] => Array.from({ length }, () => modulation.select(0, used++));
    for (const block of model.joint) scope(() => jointBlock(block, x, lengths[0], [next(6), next(6)], context));
    // Nothing reads the other tokens after the last block.
    for (const block of model.single)
      scope(() =>
        singleBlock(block, x, next(3), context, block === model.single.at(-1) ? [lengths[0], noisy] : undefined),
      );
    const [shift, scale] = model.isShiftFirst ? next(2) : next(2).reverse();
    return model.output.forward(adaLayerNorm({ x: ofImage.narrow(0, 0, noisy), shift, scale }), {
      outDtype: "float32",
    });
  });
}
