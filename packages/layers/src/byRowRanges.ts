import type { DType, Tensor } from "@warpfuse/core";

/** Gives a view of one range's rows. */
export type OwnRows = <T extends DType>(whole: Tensor<T>) => Tensor<T>;

/**
 * A result of `like`'s shape and dtype, of which each range in turn computes its rows. A sole range needs no views, and
 * allocates its result itself. Use it in a scope.
 */
export function byRowRanges<Range extends { readonly rows: number }, D extends DType>(
  ranges: readonly Range[],
  like: Tensor<D>,
  compute: (range: Range, own: OwnRows, out: Tensor<D> | undefined) => Tensor<D>,
): Tensor<D> {
  if (ranges.length === 1) return compute(ranges[0], (whole) => whole, undefined);
  const result = like.device.empty(like.shape, like.dtype);
  let first = 0;
  for (const range of ranges) {
    const own: OwnRows = (whole) => whole.narrow(0, first, range.rows);
    compute(range, own, own(result));
    first += range.rows;
  }
  return result;
}
