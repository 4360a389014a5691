import type { Device, Op, Tensor } from "@warpfuse/core";
import { aside, downloadNow, MINIFLOATS, warn } from "@warpfuse/core/kit";
import type { GeluDType } from "./contract.ts";
import { geluTable } from "./reference.ts";

const ENCODINGS = 65_536;

/** Runs `op` on every encoding, and counts the results that are not the reference's. */
function countDifferences(op: Op, device: Device, dtype: GeluDType): number {
  const bytes = aside(device, () => {
    const mlp = device.fromBytes(
      new Uint16Array(ENCODINGS).map((_, bits) => bits),
      [ENCODINGS],
      dtype,
    );
    return downloadNow(op({ attention: mlp.narrow(0, 0, 0), mlp }) as Tensor);
  });
  const { values } = MINIFLOATS[dtype];
  const wanted = geluTable(dtype);
  return new Uint16Array(bytes.buffer).filter((bits, i) => !Object.is(values[bits], values[wanted[i]])).length;
}

/** `make`, called once for each device and dtype. */
function once<T>(make: (device: Device, dtype: GeluDType) => T): typeof make {
  const made = new Map<string, T>();
  return (device, dtype) => {
    const key = `${device.id} ${dtype}`;
    if (!made.has(key)) made.set(key, make(device, dtype));
    return made.get(key) as T;
  };
}

/** The reference's results, on the device. */
export const tableOn = once((device, dtype) =>
  aside(device, () => device.fromBytes(geluTable(dtype), [ENCODINGS], dtype)),
);

/**
 * The computed GELU rests on the GPU's approximate `ex2` and `rcp`, whose last bits NVIDIA does not promise.
 * The function that this gives tests them, the first time it is asked about a device and dtype.
 */
export function firstSightCheck(computed: Op): (device: Device, dtype: GeluDType) => boolean {
  return once((device, dtype) => {
    const differences = countDifferences(computed, device, dtype);
    if (differences === 0) return true;
    warn(
      `geluCat: ${device.info.name} rounds ${differences} ${dtype} values differently; using an exact table instead.`,
    );
    return false;
  });
}
