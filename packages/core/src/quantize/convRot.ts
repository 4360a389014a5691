import { type Params, roundUp } from "../cuda/Launch.ts";
import { type OptionRule, oneOf } from "../op/options.ts";

/** The values that `rotate` may take. */
export const ROTATE_GROUPS: readonly number[] = Object.freeze([4, 16, 64, 256, 1024, 4096]);

export const rotateRule: OptionRule<number | undefined> = oneOf(undefined, ...ROTATE_GROUPS);

const f32 = Math.fround;

/** ConvRot, in place: each run of `group` values times a Kronecker power of the regular 4 x 4 Hadamard matrix. */
export function convRot(x: Float32Array, group = 1): Float32Array {
  for (let i = 0; i < x.length; i++) x[i] /= Math.sqrt(group);
  for (let stride = 1; stride < group; stride *= 4) {
    for (let first = 0; first < x.length; first += 4 * stride) {
      for (let i = first; i < first + stride; i++) {
        const a = x[i];
        const b = x[i + stride];
        const c = x[i + 2 * stride];
        const d = x[i + 3 * stride];
        x[i] = f32(f32(a + b) + c) - d;
        x[i + stride] = f32(f32(a + b) - c) + d;
        x[i + 2 * stride] = f32(f32(a - b) + c) + d;
        x[i + 3 * stride] = f32(f32(b - a) + c) + d;
      }
    }
  }
  return x;
}

/** What `Sixteen::rotate` (int8.cuh) needs of a block of at least `least` threads, and its parameters. */
export function rotatingBlock(least: number, group = 1): { threads: number; sharedBytes: number; rotation: Params } {
  // Groups above 256 are exchanged among 256 threads at a time, and a thread's 16 floats take 21 with their padding.
  const threads = roundUp(least, group > 256 ? 256 : 32);
  return {
    threads,
    sharedBytes: group > 16 ? 4 * 21 * threads : 0,
    rotation: { group, prescale: 1 / Math.sqrt(group) },
  };
}
