import type { Device } from "@warpfuse/core";
import type { Half } from "./networks.ts";
import { TIME_WIDTH } from "./transformerConfig.ts";

/** `[values, TIME_WIDTH]`: cosines, then sines. The angles are exact, where diffusers in BF16 rounds the time first. */
export function timeFeatures(device: Device, values: readonly number[]): Half {
  const features = values.flatMap((value) => {
    const angles = Array.from({ length: TIME_WIDTH / 2 }, (_, i) => 1000 * value * 10_000 ** ((-2 * i) / TIME_WIDTH));
    return [...angles.map(Math.cos), ...angles.map(Math.sin)];
  });
  return device.tensor(features, [values.length, TIME_WIDTH], "bfloat16");
}
