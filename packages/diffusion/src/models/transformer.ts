// The transformer of Flux and LongCat: joint blocks on two streams, then single blocks on both together.
import { scope, type Tensor } from "@warpfuse/core";
import { geluCat } from "@warpfuse/gelu-cat";
import { type Projection, split } from "@warpfuse/layers";
import { modulatedLayerNorm, type RopeTable, rope, scaledAdd, silu } from "@warpfuse/ops";
import { sdpa } from "@warpfuse/sdpa-d192";
import { HEAD_SIZE, TIME_WIDTH, type TransformerConfig } from "./transformerConfig.ts";
import type { TransformerWeights } from "./transformerTable.ts";

export type Half = Tensor<"bfloat16">;

export interface Transformer extends TransformerWeights {
  readonly config: TransformerConfig;
}

export interface StepInputs extends RopeTable {
  /** `[1, T, width]`, after the text's embedder. */
  readonly text: Half;
  /** `[1, S, 64]`: the noisy tokens, then any of a reference. */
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
      const repeated = device.empty([steps, pooled.shape[1]], "bfloat16");
      for (let i = 0; i < steps; i++) repeated.narrow(0, i, 1).copyFrom(pooled);
      parts.push(embed(model.pooled, repeated));
    }
    const scale = device.empty([width], "float32").fill(1);
    const condition = silu({ x: parts.reduce((x, y) => scaledAdd({ x, y, scale })) }).cast("bfloat16");
    const sizes = model.modulations.map(({ outputs }) => outputs);
    const all = device.empty([1, steps, sizes.reduce((sum, it) => sum + it)], "bfloat16");
    for (const [i, part] of split(all, 2, sizes).entries())
      scope(() => void part.copyFrom(model.modulations[i].forward(condition)));
    return all.reshape([steps, -1, width]);
  });
}

const inHeads = (x: Half): Half => x.reshape([1, x.shape[1], x.shape[2] / HEAD_SIZE, HEAD_SIZE]);

function attend(q: Half, k: Half, v: Half, out: Half): void {
  sdpa<"bfloat16">({ q: inHeads(q), k: inHeads(k), v: inHeads(v) }, { out: { out: inHeads(out) } });
}

/** `x` is both streams, which have `lengths`. It is updated in place, here and in a single block. */
function jointBlock(
  block: Transformer["joint"][number],
  x: Half,
  lengths: number[],
  { cos, sin }: RopeTable,
  chunks: Half[][],
): void {
  const { shape, device } = x;
  const [q, k, v, attention] = [0, 1, 2, 3].map(() => device.empty(shape, "bfloat16"));
  const part = <T extends Tensor>(whole: T, i: number): T => split(whole, whole.shape.length - 2, lengths)[i] as T;
  for (const [i, { qkv, norms }] of block.entries()) {
    const [shift, scale] = chunks[i];
    const own = split(qkv.forward(modulatedLayerNorm({ x: part(x, i), shift, scale })), 2, [
      shape[2],
      shape[2],
      shape[2],
    ]);
    for (const [n, whole] of [q, k].entries()) {
      rope(
        { x: inHeads(own[n]), cos: part(cos, i), sin: part(sin, i), weight: norms[n] },
        { out: inHeads(part(whole, i)) },
      );
    }
    part(v, i).copyFrom(own[2]);
  }
  attend(q, k, v, attention);
  for (const [i, { output, up, down }] of block.entries()) {
    const [own, [, , gate, shift, scale, mlpGate]] = [part(x, i), chunks[i]];
    scaledAdd({ x: own, y: output.forward(part(attention, i)), scale: gate }, { out: own });
    const mlp = up.forward(modulatedLayerNorm({ x: own, shift, scale }));
    scaledAdd(
      { x: own, y: down.forward(geluCat({ attention: mlp.narrow(2, 0, 0), mlp })), scale: mlpGate },
      { out: own },
    );
  }
}

function singleBlock(
  { input, norms, output }: Transformer["single"][number],
  x: Half,
  table: RopeTable,
  [shift, scale, gate]: Half[],
): void {
  const [, tokens, width] = x.shape;
  const [q, k, v, mlp] = split(input.forward(modulatedLayerNorm({ x, shift, scale })), 2, [
    width,
    width,
    width,
    4 * width,
  ]);
  for (const [i, it] of [q, k].map(inHeads).entries()) rope({ x: it, ...table, weight: norms[i] }, { out: it });
  const joined = x.device.empty([1, tokens, 5 * width], "bfloat16");
  const attention = joined.narrow(2, 0, width);
  attend(q, k, v, attention);
  scaledAdd({ x, y: output.forward(geluCat({ attention, mlp }, { out: joined })), scale: gate }, { out: x });
}

/** The velocity of the image's first `noisy` tokens. */
export function velocity(
  model: Transformer,
  { text, image, modulation, cos, sin }: StepInputs,
  noisy: number,
): Tensor<"float32"> {
  return scope(() => {
    const lengths = [text.shape[1], image.shape[1]];
    const x = text.device.empty([1, lengths[0] + lengths[1], model.config.width], "bfloat16");
    const [ofText, ofImage] = split(x, 1, lengths);
    ofText.copyFrom(text);
    ofImage.copyFrom(model.image.forward(image));
    let used = 0;
    const next = (length: number): Half[] => Array.from({ length }, () => modulation.select(0, used++));
    for (const block of model.joint) scope(() => jointBlock(block, x, lengths, { cos, sin }, [next(6), next(6)]));
    for (const block of model.single) scope(() => singleBlock(block, x, { cos, sin }, next(3)));
    const [shift, scale] = model.isShiftFirst ? next(2) : next(2).reverse();
    return model.output.forward(modulatedLayerNorm({ x: ofImage.narrow(1, 0, noisy), shift, scale }), {
      outDtype: "float32",
    });
  });
}
