// The two blocks of Flux and LongCat. Each updates its tokens, `[T, width]`, in place. Use them in a scope.
import { isDeepStrictEqual } from "node:util";
import type { FloatDType, Tensor } from "@warpfuse/core";
import { adaLayerNorm, type HalfDType, type RopeTable, scaledAdd } from "@warpfuse/ops";
import { jointAttention } from "@warpfuse/sdpa-d192";
import { split } from "./concat.ts";
import type { Activations } from "./formats/WeightFormat.ts";
import type { LinearLayer } from "./LinearLayer.ts";

type Half = Tensor<HalfDType>;

export interface SingleBlock extends Readonly<Record<"qkv" | "up" | "output", LinearLayer>> {
  /** Of queries, and of keys. */
  readonly norms: readonly Tensor<FloatDType>[];
}

/** The weights of the text, or of the image, in a joint block. */
export interface JointStream extends SingleBlock {
  readonly down: LinearLayer;
}

/** What all blocks of a pass share. */
export interface FluxContext extends RopeTable {
  readonly precision?: "float" | "fp8" | undefined;
  readonly eps?: number | undefined;
}

export const HEAD_SIZE = 128;
const LARGEST_FLOAT16 = 65504;

const inHeads = (x: Half): Half => x.reshape([1, x.shape[0], x.shape[1] / HEAD_SIZE, HEAD_SIZE]);
const roomFor = ({ device, shape, dtype }: Half, columns: number): Half => device.empty([shape[0], columns], dtype);

/** `x += gate * projection(input)` */
function addGated(x: Half, gate: Half, projection: LinearLayer, input: Half | Activations): void {
  if (x.dtype === "bfloat16") projection.forward(input, { gate, residual: x, out: x });
  // Flux's residual outgrows FP16, and one infinity would make the next block's norm NaN.
  else
    scaledAdd(
      { x, y: projection.forward(input, { outDtype: x.dtype }), scale: gate },
      { clip: LARGEST_FLOAT16, out: x },
    );
}

/** The first `textTokens` of `x` are the text's. Each stream has six modulations: shift, scale and gate, twice. */
export function jointBlock(
  streams: readonly JointStream[],
  x: Half,
  textTokens: number,
  modulations: readonly (readonly Half[])[],
  { cos, sin, precision, eps }: FluxContext,
): void {
  const [tokens, width] = x.shape;
  const [projected, attention] = [roomFor(x, 3 * width), roomFor(x, width)];
  const [xs, projections, attentions] = [x, projected, attention].map((it) =>
    split(it, 0, [textTokens, tokens - textTokens]),
  );
  for (const [i, { qkv }] of streams.entries()) {
    const [shift, scale] = modulations[i];
    qkv.forward(adaLayerNorm({ x: xs[i], shift, scale }, { eps, ...qkv.format }), { out: projections[i] });
  }
  const [q, k, v] = split(projected, 1, [width, width, width]).map(inHeads);
  const [[textQNorm, textKNorm], [qNorm, kNorm]] = streams.map(({ norms }) => norms);
  jointAttention(
    { q, k, v, cos, sin, qNorm, kNorm, textQNorm, textKNorm },
    { textTokens, precision, eps, out: inHeads(attention) },
  );
  for (const [i, { output, up, down }] of streams.entries()) {
    const [own, [, , gate, shift, scale, mlpGate]] = [xs[i], modulations[i]];
    addGated(own, gate, output, attentions[i]);
    const normed = adaLayerNorm({ x: own, shift, scale }, { eps, ...up.format });
    addGated(own, mlpGate, down, up.gelu(normed, roomFor(own, up.outputs), down.format));
  }
}

/** Only the `wanted` tokens are updated, and the others serve as keys and values. */
export function singleBlock(
  { qkv, up, output, norms: [qNorm, kNorm] }: SingleBlock,
  x: Half,
  [shift, scale, gate]: readonly Half[],
  { cos, sin, precision, eps }: FluxContext,
  wanted: readonly [first: number, length: number] = [0, x.shape[0]],
): void {
  const [, width] = x.shape;
  const cut = <T extends Tensor>(it: T): T => it.narrow(0, ...wanted) as T;
  const normed = adaLayerNorm(
    { x, shift, scale },
    { eps, ...(isDeepStrictEqual(qkv.format, up.format) && qkv.format) },
  );
  const [q, k, v] = split(qkv.forward(normed, { outDtype: x.dtype }), 1, [width, width, width]);
  const joined = roomFor(cut(x), width + up.outputs);
  jointAttention(
    { q: inHeads(cut(q)), k: inHeads(k), v: inHeads(v), cos, sin, qNorm, kNorm },
    { firstQuery: wanted[0], precision, eps, out: inHeads(joined.narrow(1, 0, width)) },
  );
  const own = {
    data: cut(normed.data),
    scale: normed.scale && cut(normed.scale),
    float: normed.float && cut(normed.float),
  };
  addGated(cut(x), gate, output, up.gelu(own, joined, output.format));
}
