import { ceilDiv, type Params, type Program, shapeError } from "@warpfuse/core/kit";
import { soleProgram } from "../soleProgram.ts";

const THREADS = 128;
const MOST_ITEMS = 2 ** 30;

export function expectFew(name: string, items: number): void {
  if (items > MOST_ITEMS) throw shapeError(`${name} must hold at most ${MOST_ITEMS} values, but holds ${items}`);
}

/** One launch of a kernel of native/drafts.cu. */
export function threadForEach(items: number, kernel: string, params: Params): Program<Record<never, never>> {
  return soleProgram("threads", ...(items > 0 ? [{ kernel, grid: [ceilDiv(items, THREADS)] as const, params }] : []));
}
