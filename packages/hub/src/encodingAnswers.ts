// Ids and errors on their way from one thread to another.
import { type ErrorCode, WarpfuseError } from "@warpfuse/core";

export type Answer = Int32Array | { readonly code: ErrorCode; readonly message: string };

export async function answerOf(encode: () => Promise<readonly number[]>): Promise<Answer> {
  try {
    return Int32Array.from(await encode());
  } catch (error) {
    return { code: error instanceof WarpfuseError ? error.code : "ERR_ARGUMENT", message: (error as Error).message };
  }
}

export function idsOf(answer: Answer): number[] {
  if (answer instanceof Int32Array) return [...answer];
  throw new WarpfuseError(answer.code, answer.message);
}
