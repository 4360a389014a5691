import type { HostTensor } from "@warpfuse/core/kit";
import type { CodedMatrix, HostGemm } from "#cpu-kit";
import { GEOMETRY } from "./planConv.ts";

/** A patch is nine times its pixel, so patches are made for this many pixels at a time. */
const BAND_PIXELS = 512;

/** Up to here, a loop copies a pixel sooner than a view of it is made. */
const FEW_CHANNELS = 64;

interface HostConv {
  readonly inputs: Readonly<Record<"x" | "weight", HostTensor> & Record<"bias" | "residual", HostTensor | undefined>>;
  readonly results: Readonly<Record<string, HostTensor>>;
  readonly options: { readonly resample: keyof typeof GEOMETRY };
}

/** `conv3x3` on the CPU, as a GEMM of the pixels' 3 x 3 patches. */
export function convolveOnHost({ inputs, results: { out }, options }: HostConv, gemm: HostGemm): void {
  const [height, width, channels] = inputs.x.shape;
  const [outHeight, outWidth, outputs] = out.shape;
  const { stride, padding, doubles } = GEOMETRY[options.resample];
  const image = new Uint16Array(inputs.x.readBytes().buffer);

  function patchesOf(first: number, count: number): Uint8Array {
    const patches = new Uint16Array(9 * count * channels);
    for (let pixel = first; pixel < first + count; pixel++) {
      for (let tap = 0; tap < 9; tap++) {
        const row = (Math.floor(pixel / outWidth) * stride - padding + Math.floor(tap / 3)) >> doubles;
        const column = ((pixel % outWidth) * stride - padding + (tap % 3)) >> doubles;
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        const from = (row * width + column) * channels;
        const to = (9 * (pixel - first) + tap) * channels;
        if (channels > FEW_CHANNELS) patches.set(image.subarray(from, from + channels), to);
        else for (let c = 0; c < channels; c++) patches[to + c] = image[from + c];
      }
    }
    return new Uint8Array(patches.buffer);
  }

  const pixels = outHeight * outWidth;
  const depth = 9 * channels;
  const filters: CodedMatrix = { format: "bfloat16", bytes: inputs.weight.viewBytes(), rows: outputs, depth };
  const bias = inputs.bias?.read();
  const sums = inputs.residual?.read() ?? new Float64Array(pixels * outputs);
  for (let first = 0; first < pixels; first += BAND_PIXELS) {
    const rows = Math.min(BAND_PIXELS, pixels - first);
    const band = gemm({ format: "bfloat16", bytes: patchesOf(first, rows), rows, depth }, filters);
    for (let at = 0; at < band.length; at += outputs)
      for (let n = 0; n < outputs; n++) sums[first * outputs + at + n] += band[at + n] + (bias ? bias[n] : 0);
  }
  out.write(sums);
}
