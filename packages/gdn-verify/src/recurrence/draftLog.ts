// The draft log's layout, which native/deferred.cu explains.
import { ceilDiv } from "@warpfuse/core/kit";

export const PART_VALUES = 64;
export const TAIL_FLOATS = 8;

export function draftLogShape<W>([pool, heads, keys, values]: readonly number[], width: W): (number | W)[] {
  return [pool, heads, ceilDiv(values, PART_VALUES), width, keys + PART_VALUES + TAIL_FLOATS];
}
