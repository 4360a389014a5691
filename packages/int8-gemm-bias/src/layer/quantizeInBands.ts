import { setImmediate } from "node:timers/promises";
import type { Tensor } from "@warpfuse/core";
import { Int8Linear, quantizeLinear } from "./Int8Linear.ts";

/** Some tens of milliseconds of the CPU reference. */
const BAND_ELEMENTS = 2 ** 18;

/** As `quantizeLinear`, but the CPU returns to the event loop between bands of rows, so that a signal is heard. */
export async function quantizeInBands(floats: Tensor, rotate: number | undefined): Promise<Int8Linear> {
  const { device } = floats;
  const [rows, columns] = floats.shape;
  if (device.kind !== "cpu" || rows * columns <= BAND_ELEMENTS) return quantizeLinear({ weight: floats }, { rotate });
  using weight = device.empty([rows, columns], "int8");
  using weightScale = device.empty([rows], "float32");
  const step = Math.ceil(BAND_ELEMENTS / columns);
  for (let first = 0; first < rows; first += step) {
    const bandOf = (tensor: Tensor): Tensor => tensor.narrow(0, first, Math.min(step, rows - first));
    using source = bandOf(floats);
    using band = quantizeLinear({ weight: source }, { rotate });
    bandOf(weight).copyFrom(band.weight).dispose();
    bandOf(weightScale).copyFrom(band.weightScale).dispose();
    await setImmediate();
  }
  return new Int8Linear({ weight, weightScale, weightFormat: "int8", rotate });
}
