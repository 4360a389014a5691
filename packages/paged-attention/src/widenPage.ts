import { type HostTensor, MINIFLOATS } from "@warpfuse/core/kit";
import type { AttentionDType } from "./contract.ts";

/** The bits of what a page of FP8 codes stands for: each code times its row's scale in FP32, rounded to `dtype`. */
export function widenPage(page: HostTensor, scales: HostTensor, dtype: AttentionDType): Uint16Array {
  const { values } = MINIFLOATS.float8_e4m3fn;
  const size = page.shape[2];
  const codes = page.viewBytes();
  const products = new Float32Array(codes.length);
  for (const [row, scale] of scales.read().entries()) {
    for (let i = row * size; i < (row + 1) * size; i++) products[i] = values[codes[i]] * scale;
  }
  const bits = new Uint16Array(codes.length);
  MINIFLOATS[dtype].encodeAll(products, bits);
  return bits;
}
