import { setImmediate } from "node:timers/promises";
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, roundUp, SCALE_BLOCK } from "@warpfuse/core/kit";
import type { FP8 } from "../contract.ts";
import { quantizeFp8Weight } from "../quantizeFp8Weight.ts";

type Float = Tensor<FloatDType>;

/** The CPU returns to the event loop after some tens of milliseconds, so that a signal is heard. */
const BAND_ELEMENTS = { cpu: 2 ** 18, gpu: 2 ** 24 };
const LARGEST_CODE = 448;
const PADDING = 16;

/** Runs `step` on each band of rows in a scope, and joins the scales that it gives. */
async function inBands(
  { device, shape: [rows, columns] }: Float,
  step: (bandOf: <T extends Tensor>(whole: T) => T) => Tensor<"float32">,
): Promise<Float32Array> {
  const height = roundUp(ceilDiv(BAND_ELEMENTS[device.kind === "cpu" ? "cpu" : "gpu"], columns || 1), SCALE_BLOCK);
  const scales: number[][] = [];
  for (let first = 0; first < rows; first += height) {
    using scale = scope(() => step((whole) => whole.narrow(0, first, Math.min(height, rows - first)) as typeof whole));
    scales.push([...(await scale.toArray())]);
    await setImmediate();
  }
  return Float32Array.from(scales.flat());
}

/** Fills `codes`, and gives the scale of each 128 x 128 block. */
export function quantizeBlocks(floats: Float, codes: Tensor<typeof FP8>): Promise<Float32Array> {
  return inBands(floats, (bandOf) => {
    const { weight, weightScale } = quantizeFp8Weight(bandOf(floats), { block: SCALE_BLOCK });
    bandOf(codes).copyFrom(weight);
    return weightScale;
  });
}

/** Fills `codes`, and gives their one scale. Rows that each end in the matrix's largest value all get that scale. */
export async function quantizeWhole(floats: Float, codes: Tensor<typeof FP8>): Promise<Float32Array> {
  const [, columns] = floats.shape;
  const ofRows = await inBands(floats, (bandOf) => quantizeFp8Weight(bandOf(floats)).weightScale);
  const scale = ofRows.reduce((most, it) => Math.max(most, it), 0);
  await inBands(floats, (bandOf) => {
    const band = bandOf(floats);
    const padded = floats.device.empty([band.shape[0], columns + PADDING], "float32");
    padded.narrow(1, 0, columns).copyFrom(band);
    padded.narrow(1, columns, PADDING).fill(scale * LARGEST_CODE);
    const { weight, weightScale } = quantizeFp8Weight(padded);
    bandOf(codes).copyFrom(weight.narrow(1, 0, columns));
    return weightScale;
  });
  return Float32Array.of(scale);
}
