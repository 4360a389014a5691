import { expect } from "vitest";
import { type ErrorCode, type Tensor, WarpfuseError } from "../dist/index.js";
import { mismatch, type Tolerance } from "../dist/kit.js";

export async function expectMatch(got: Tensor, want: Tensor, tolerance?: Tolerance, label = "result"): Promise<void> {
  expect(await mismatch(got, want, tolerance), label).toBeUndefined();
}

/** Expects a WarpfuseError. For a promise, await what this returns. */
export function expectFailure(
  action: (() => unknown) | Promise<unknown>,
  code: ErrorCode,
  message: string | RegExp,
): Promise<void> | undefined {
  const check = (error: unknown): void => {
    expect(error).toBeInstanceOf(WarpfuseError);
    expect((error as WarpfuseError).message).toMatch(message);
    expect((error as WarpfuseError).code).toBe(code);
  };
  if (typeof action !== "function") return action.then(() => expect.fail(`resolved instead of ${code}`), check);
  try {
    action();
  } catch (error) {
    check(error);
    return undefined;
  }
  expect.fail(`returned instead of ${code}`);
}
