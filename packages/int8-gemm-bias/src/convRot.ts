import { type OptionRule, oneOf } from "@warpfuse/core/kit";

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
        const [a, b, c, d] = [x[i], x[i + stride], x[i + 2 * stride], x[i + 3 * stride]];
        x[i] = f32(f32(a + b) + c) - d;
        x[i + stride] = f32(f32(a + b) - c) + d;
        x[i + 2 * stride] = f32(f32(a - b) + c) + d;
        x[i + 3 * stride] = f32(f32(b - a) + c) + d;
      }
    }
  }
  return x;
}
