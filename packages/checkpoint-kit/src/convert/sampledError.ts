const SAMPLED_ROWS = 32;

/** `|quantised - float| / |float|`, over evenly spaced ones of `rows`. */
export async function sampledError(
  rows: number,
  rowAt: (row: number) => Promise<readonly [floats: Iterable<number>, quantizedAt: (column: number) => number]>,
): Promise<number> {
  let error = 0;
  let size = 0;
  for (let row = 0; row < rows; row += Math.ceil(rows / SAMPLED_ROWS)) {
    const [floats, quantizedAt] = await rowAt(row);
    let column = 0;
    for (const value of floats) {
      error += (quantizedAt(column++) - value) ** 2;
      size += value ** 2;
    }
  }
  return size === 0 ? 0 : Math.sqrt(error / size);
}
