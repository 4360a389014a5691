import { shapeError } from "@warpfuse/core/kit";

/** The block that sorts pairs by expert has a thread for each. */
export const MOST_EXPERTS = 1024;

/** The warp that routes a token has a lane for each choice. */
export const MOST_TOP_K = 32;

export function expectExpertCount(name: string, experts: number): void {
  if (experts >= 1 && experts <= MOST_EXPERTS) return;
  throw shapeError(`${name} must have from 1 to ${MOST_EXPERTS} experts, but has ${experts}`);
}
