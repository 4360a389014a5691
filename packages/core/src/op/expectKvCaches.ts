import { WarpfuseError } from "../WarpfuseError.ts";
import type { TensorSpec } from "./OpDefinition.ts";
import { expectDims, expectSameDType } from "./shapeChecks.ts";

interface KvOperands {
  readonly q: TensorSpec;
  readonly kCache: TensorSpec;
  readonly vCache: TensorSpec;
  readonly kScale?: TensorSpec | undefined;
  readonly vScale?: TensorSpec | undefined;
}

/** Checks that two caches are alike: in the dtype of `q`, or in FP8 with a scale for each row. */
export function expectKvCaches({ q, kCache, vCache, kScale, vScale }: KvOperands): void {
  const isFp8 = kCache.dtype === "float8_e4m3fn";
  expectSameDType(isFp8 ? { kCache, vCache } : { q, kCache, vCache });
  expectDims("vCache", vCache, kCache.shape);
  for (const [name, scale] of Object.entries({ kScale, vScale })) {
    if (isFp8 && !scale) throw new WarpfuseError("ERR_ARGUMENT", `FP8 caches need ${name}, a scale for each row`);
    if (!isFp8 && scale) throw new WarpfuseError("ERR_ARGUMENT", `${name} needs FP8 caches, but they are ${q.dtype}`);
    expectDims(name, scale, kCache.shape.slice(0, -1));
  }
}
