import type { Tensor } from "@warpfuse/core";
import { ceilDiv, SCALE_BLOCK, shapeError, show } from "@warpfuse/core/kit";
import type { Int8Weights } from "@warpfuse/int8-gemm-bias";
import { concat } from "./concat.ts";

/**
 * A linear layer's tensors. `weight` is `[N, K]`: floats, INT8 or INT4 codes with a `weightScale` of `[N]`, or FP8 codes
 * with one of `[N]` or `[ceil(N / 128), K / 128]`.
 */
export interface Weights extends Partial<Omit<Int8Weights, "weight">> {
  readonly weight: Tensor;
  /** For messages. */
  readonly name?: string;
  /** Whether `quantize: "fp8"` passes over these float weights. */
  readonly floatInFp8?: boolean;
  /** Whether these FP8 weights meet 16-bit activations, which are then not quantised. */
  readonly weightOnly?: boolean;
}

export type Stretch = readonly [first: number, length: number];

export function inputsOf({ weight, weightFormat }: Weights): number {
  return weight.shape[1] * (weightFormat === "int4" ? 2 : 1);
}

/** A block scale of one column is told from a row scale of `[N, 1]` by its length. For one row they are the same. */
export function hasBlockScales({ weight: { dtype, shape }, weightScale }: Weights): boolean {
  if (dtype !== "float8_e4m3fn" || weightScale?.shape.length !== 2) return false;
  return weightScale.shape[0] === ceilDiv(shape[0], SCALE_BLOCK) && weightScale.shape[1] * SCALE_BLOCK === shape[1];
}

/** The block that weights of this width are quantised to FP8 in, or none for a scale for each row. */
export function fp8BlockFor(inputs: number): typeof SCALE_BLOCK | undefined {
  return inputs % SCALE_BLOCK === 0 ? SCALE_BLOCK : undefined;
}

function blockScalesOf({ weight, weightScale, name }: Weights, dim: 0 | 1, [first, length]: Stretch) {
  const inside = [first, first + length].find((cut) => cut % SCALE_BLOCK !== 0 && cut !== weight.shape[dim]);
  if (inside === undefined) return weightScale?.narrow(dim, ceilDiv(first, SCALE_BLOCK), ceilDiv(length, SCALE_BLOCK));
  const place = `${name === undefined ? "the weight" : show(name)} cannot be cut at ${dim ? "column" : "row"} ${inside}`;
  throw shapeError(`${place}, which is inside a block of ${SCALE_BLOCK} x ${SCALE_BLOCK} that shares one scale`);
}

/** Views of some of a layer's outputs. */
export function rowsOf(weights: Weights, stretch: Stretch): Weights {
  const { weight, weightScale, bias } = weights;
  return {
    ...weights,
    weightScale: hasBlockScales(weights) ? blockScalesOf(weights, 0, stretch) : weightScale?.narrow(0, ...stretch),
    weight: weight.narrow(0, ...stretch),
    bias: bias?.narrow(0, ...stretch),
  };
}

/** Views of some of a layer's inputs. The stretch that starts at 0 keeps the bias, so that all results sum to the whole. */
export function columnsOf(weights: Weights, [first, length]: Stretch): Weights {
  const perByte = weights.weightFormat === "int4" ? 2 : 1;
  if (length % (weights.rotate ?? 1) !== 0) {
    throw shapeError(
      `a rank's ${length} columns of the output projection would split its rotation groups of ${weights.rotate}`,
    );
  }
  return {
    ...weights,
    weightScale: hasBlockScales(weights) ? blockScalesOf(weights, 1, [first, length]) : weights.weightScale,
    weight: weights.weight.narrow(1, first / perByte, length / perByte),
    bias: first === 0 ? weights.bias : undefined,
  };
}

/** `items` in runs of neighbours that `joins` allows. */
export function runsOf<T>(items: readonly T[], joins: (before: T, after: T) => boolean): T[][] {
  const runs: T[][] = [];
  for (const [i, item] of items.entries()) {
    if (i > 0 && joins(items[i - 1], item)) runs[runs.length - 1].push(item);
    else runs.push([item]);
  }
  return runs;
}

function kindOf(weights: Weights): string {
  const { weight, weightFormat, rotate, bias } = weights;
  return [
    weight.dtype,
    hasBlockScales(weights),
    weightFormat,
    rotate,
    Boolean(bias),
    Boolean(weights.weightOnly),
  ].join();
}

/** Whether one matrix can hold both. Nothing can follow a partial block, whose scale it would have to share. */
export function canStack(upper: Weights, lower: Weights): boolean {
  return kindOf(upper) === kindOf(lower) && !(hasBlockScales(upper) && upper.weight.shape[0] % SCALE_BLOCK !== 0);
}

/** A copy of layers that can stack, as one. Use it in a scope. */
export function stacked(parts: readonly Weights[]): Weights {
  const [weight, weightScale, bias] = (["weight", "weightScale", "bias"] as const).map(
    (name) =>
      parts[0][name] &&
      concat(
        parts.map((it) => (name === "weight" ? it.weight : (it[name] as Tensor).cast("float32"))),
        0,
      ),
  );
  return { ...parts[0], weight, weightScale, bias } as Weights;
}
