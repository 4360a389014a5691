import { WarpfuseError } from "@warpfuse/core";

export function plan(): never {
  throw new WarpfuseError("ERR_CONFIG", "w4a16Gemm runs only on the CPU");
}
