import { WarpfuseError } from "@warpfuse/core";

export const refusal = (message: string, cause?: unknown): WarpfuseError =>
  new WarpfuseError("ERR_ARGUMENT", message, { cause });
