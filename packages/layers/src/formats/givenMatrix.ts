import { type FloatDType, WarpfuseError } from "@warpfuse/core";
import { expectDims, expectKeys, expectTensor, FLOATS, listed, oneOf } from "@warpfuse/core/kit";
import { FORMATS } from "./table.ts";
import type { Matrix, Weights } from "./WeightFormat.ts";

/** With an `Int8Linear`'s sizes, so that one serves as weights. */
const FIELDS = ["weight", "weightScale", "bias", "weightFormat", "rotate", "weightOnly", "inFeatures", "outFeatures"];

function checkWeights(weights: Weights): void {
  expectKeys("the weights", weights as unknown, FIELDS);
  const { weight, weightScale, bias, weightFormat, rotate, weightOnly } = weights;
  expectTensor("weight", weight);
  for (const [name, it] of Object.entries({ weightScale, bias })) {
    if (it === undefined) continue;
    expectTensor(name, it);
    if (!FLOATS.includes(it.dtype))
      throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(FLOATS)}, but is ${it.dtype}`);
  }
  expectDims("weight", weight, ["N", "K"]);
  expectDims("bias", bias, [weight.shape[0]]);
  if (!weightScale && !FLOATS.includes(weight.dtype as FloatDType)) {
    const rule = `without a weightScale, weight must be ${listed(FLOATS)}`;
    throw new WarpfuseError("ERR_DTYPE", `${rule}, but is ${weight.dtype}`);
  }
  oneOf(undefined, "int8", "int4")(weightFormat, "weightFormat");
  if ((weightFormat ?? rotate) !== undefined && !weight.dtype.endsWith("int8"))
    throw new WarpfuseError("ERR_ARGUMENT", `weightFormat and rotate are for integers, but weight is ${weight.dtype}`);
  if (oneOf(false, true)(weightOnly, "weightOnly") && weight.dtype !== "float8_e4m3fn")
    throw new WarpfuseError("ERR_ARGUMENT", `weightOnly is for FP8, but weight is ${weight.dtype}`);
}

/** Finds the format of a caller's weights. Use it in a scope. */
export function givenMatrix(weights: Weights): Matrix {
  checkWeights(weights);
  for (const format of FORMATS) {
    const found = format.fromGiven?.(weights);
    if (found) return { ...found, format, bias: weights.bias };
  }
  const rule = "with a weightScale, weight must be float8_e4m3fn, int8 or uint8";
  throw new WarpfuseError("ERR_DTYPE", `${rule}, but is ${weights.weight.dtype}`);
}
