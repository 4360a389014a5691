import { itemBytes } from "../dtypes/dtype.ts";
import type { Layout } from "./Layout.ts";

interface Placed {
  readonly address: number;
  readonly layout: Layout;
}

/** Views of one buffer need a handful of steps. Past this many, overlap is assumed. */
const MOST_STEPS = 100_000;

/** Whether two tensors share a byte. Interleaved views, such as column ranges of one matrix, do not. */
export function overlaps(first: Placed, second: Placed): boolean {
  const secondEnd = second.address + second.layout.extent;
  if (first.address >= secondEnd || second.address >= first.address + first.layout.extent) return false;
  if (first.layout.count === 0 || second.layout.count === 0) return false;

  // Walk `first` up from its start and `second` down from its end: they meet if the steps can sum to the distance.
  const mostByStride = new Map<number, number>();
  const addSteps = (stride: number, most: number): void => {
    if (stride > 0 && most > 0) mostByStride.set(stride, (mostByStride.get(stride) ?? 0) + most);
  };
  for (const { layout } of [first, second]) {
    const item = itemBytes(layout.dtype);
    addSteps(1, item - 1);
    for (const [axis, size] of layout.shape.entries()) addSteps(layout.strides[axis] * item, size - 1);
  }
  const terms = [...mostByStride].sort(([a], [b]) => b - a);

  let steps = 0;
  const reaches = (distance: number, term: number, reach: number): boolean => {
    if (term === terms.length) return distance === 0;
    if (++steps > MOST_STEPS) return true;
    const [stride, most] = terms[term];
    const rest = reach - stride * most;
    const fewest = Math.max(0, Math.ceil((distance - rest) / stride));
    for (let count = Math.min(most, Math.floor(distance / stride)); count >= fewest; count--) {
      if (reaches(distance - count * stride, term + 1, rest)) return true;
    }
    return false;
  };
  return reaches(secondEnd - 1 - first.address, 0, first.layout.extent + second.layout.extent - 2);
}

/** False only where every element has a place of its own. */
export function mayOverlapItself({ shape, strides, count }: Layout): boolean {
  let span = 1;
  for (const axis of [...shape.keys()].filter((i) => shape[i] > 1).sort((a, b) => strides[a] - strides[b])) {
    if (strides[axis] < span) return count > 0;
    span += (shape[axis] - 1) * strides[axis];
  }
  return false;
}
