import { mapTensors } from "@warpfuse/core/kit";
import { cpu } from "@warpfuse/testing";

export const FP8 = "float8_e4m3fn";

/** The dtypes of `a` and `weight`, and what a scale belongs to. */
export const FORMS = {
  BF16: ["bfloat16", "bfloat16"],
  FP16: ["float16", "float16"],
  "FP8 by rows": [FP8, FP8, "rows"],
  "FP8 by blocks": [FP8, FP8, "blocks"],
  "BF16 x FP8 by rows": ["bfloat16", FP8, "rows"],
  "BF16 x FP8 by blocks": ["bfloat16", FP8, "blocks"],
  "FP16 x FP8 by rows": ["float16", FP8, "rows"],
  "FP16 x FP8 by blocks": ["float16", FP8, "blocks"],
};

export const isInBlocks = (form) => FORMS[form][2] === "blocks";

/** Neighbours differ by a tenth or more, so a scale that meets the wrong values shows. */
function scales(shape, size) {
  const length = shape.reduce((a, b) => a * b, 1);
  return cpu.tensor(
    Array.from({ length }, (_, i) => size * (0.5 + ((i * 0.618034 + length * 0.37) % 1))),
    shape,
    "float32",
  );
}

const drawn = new Map();

/** A seed gives the same first values whatever the shape, so each dtype's are drawn once. */
function activations(m, k, dtype) {
  if (!(drawn.get(dtype)?.shape[0] >= m * k))
    drawn.set(dtype, cpu.randn([m * k], dtype, { seed: 1, std: dtype === FP8 ? 100 : 1 }));
  using first = drawn.get(dtype).narrow(0, 0, m * k);
  return first.clone().reshape([m, k]);
}

/** Random operands on the CPU whose products are of size 1. */
export function operands(form, m, n, k) {
  const [aType, weightType, scaling] = FORMS[form];
  const across = scaling === "blocks" ? [k / 128] : [];
  const weightSize = Math.max(k, 1) ** -0.5;
  return {
    a: activations(m, k, aType),
    weight: cpu.randn([n, k], weightType, { seed: 2, std: scaling ? 100 : weightSize }),
    ...(aType === FP8 && { aScale: scales([m, ...across], 0.01) }),
    ...(scaling && {
      weightScale: scales([scaling === "blocks" ? Math.ceil(n / 128) : n, ...across], weightSize / 100),
    }),
  };
}

export const on = (device, inputs) => mapTensors(inputs, (it) => it.to(device));
