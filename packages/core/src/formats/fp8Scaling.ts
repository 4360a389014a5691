import { ceilDiv } from "../cuda/Launch.ts";
import { FLOATS } from "../dtypes/dtype.ts";
import { listed, show, showShape } from "../expectations.ts";
import { Checkpoint } from "../files/Checkpoint.ts";
import { formatError } from "../files/InputFile.ts";
import type { LayerTensors } from "../files/tensorsUnder.ts";
import { shapeError } from "../op/shapeChecks.ts";
import { SCALE_BLOCK } from "../quantize/writeFp8Rows.ts";
import { product, sameShape } from "../tensor/Layout.ts";
import { WarpfuseError } from "../WarpfuseError.ts";

export interface Fp8Scaling {
  /** The name, under the layer, of the tensor that multiplies the codes. Plain FP8 has none. */
  readonly scale?: string;
  /** Whether that holds a scale for each block of 128 x 128, and not for each row or for the whole. */
  readonly hasBlocks?: boolean;
  /** Whether the checkpoint means FP8 weights to meet activations that are not quantised. */
  readonly weightOnly?: boolean;
}

/** compressed-tensors' and ComfyUI's, Qwen's and DeepSeek's, and older ComfyUI's. All three multiply. */
export const FP8_SCALES: readonly string[] = ["weight_scale", "weight_scale_inv", "scale_weight"];

/** Calibrated guesses at the activations' range. Each call measures the range itself, and so never clips. */
export const INPUT_SCALES: readonly string[] = ["input_scale", "scale_input", "activation_scale"];

const SCALE_DTYPES: readonly string[] = [...FLOATS, "float8_e8m0fnu"];

/** Older ComfyUI files have a tensor `scaled_fp8` at the model's root. Two elements there ask for float activations. */
function isMarkedWeightOnly({ file, prefix }: LayerTensors): boolean {
  const [words, checkpoint] = [prefix.split("."), Checkpoint.of(file.metadata)];
  return words.some((_, depth) => {
    const name = [...words.slice(0, depth), "scaled_fp8"].join(".");
    const marker = file.tensors[name] ?? (checkpoint?.holds(name) ? checkpoint.entry(name) : undefined);
    return marker !== undefined && product(marker.shape) === 2;
  });
}

function hasBlockScales({ headerOf, nameOf }: LayerTensors, name: string): boolean {
  const [[rows, columns], { dtype, shape }] = [headerOf("weight").shape, headerOf(name)];
  if (!SCALE_DTYPES.includes(dtype))
    throw new WarpfuseError("ERR_DTYPE", `${show(nameOf(name))} must be ${listed(SCALE_DTYPES)}, but is ${dtype}`);
  const blocks = [rows, columns].map((it) => ceilDiv(it, SCALE_BLOCK));
  const isBlocks = sameShape(shape, blocks);
  if (isBlocks && columns % SCALE_BLOCK === 0) return true;
  if (product(shape) === 1 || sameShape(shape, [rows]) || sameShape(shape, [rows, 1])) return false;
  const problem = isBlocks
    ? `holds block scales, which need a multiple of ${SCALE_BLOCK} columns, not ${columns}`
    : `must have one value, or the shape [${rows}, 1] or ${showShape(blocks)}, but has ${showShape(shape)}`;
  throw shapeError(`${show(nameOf(name))} ${problem}`);
}

/** What an FP8 layer's tensors tell. Only a layer that nothing declares may be a plain cast. */
export function fp8Scaling(layer: LayerTensors, isDeclared: boolean): Fp8Scaling {
  const { names, nameOf } = layer;
  const { shape } = layer.headerOf("weight");
  if (shape.length !== 2) throw shapeError(`${show(nameOf("weight"))} must have two axes, but has ${showShape(shape)}`);
  const [scale, rival] = FP8_SCALES.filter((it) => names.includes(it));
  if (rival) throw formatError(`${show(nameOf(scale))} and ${show(nameOf(rival))} are two scales for one weight`);
  if (scale) {
    return { scale, hasBlocks: hasBlockScales(layer, scale), ...(isMarkedWeightOnly(layer) && { weightOnly: true }) };
  }
  if (!isDeclared && !names.some((it) => INPUT_SCALES.includes(it))) return { weightOnly: true };
  throw formatError(`${show(nameOf("weight"))} is scaled FP8, but has no ${listed(FP8_SCALES)}`);
}
