// AssemblyScript: the inner loops of the CPU's GEMM. src/cpu/ lays out the memory, and every `usize` that is not a
// count is a byte address in it or a distance in bytes.
export * from "./widen";

/** Multiplies each run of `width` among `count` FP32 values by its scale. Both are multiples of 4. */
export function scaleGroups(values: usize, scales: usize, count: usize, width: usize): void {
  for (const rowEnd = values + 4 * count; values < rowEnd; scales += 4) {
    const scale = v128.load32_splat(scales);
    for (const end = min(values + 4 * width, rowEnd); values < end; values += 16) {
      v128.store(values, f32x4.mul(v128.load(values), scale));
    }
  }
}

/** As `scaleGroups`, but subtracts. */
export function shiftGroups(values: usize, zeros: usize, count: usize, width: usize): void {
  for (const rowEnd = values + 4 * count; values < rowEnd; zeros += 4) {
    const zero = v128.load32_splat(zeros);
    for (const end = min(values + 4 * width, rowEnd); values < end; values += 16) {
      v128.store(values, f32x4.sub(v128.load(values), zero));
    }
  }
}

/** Fills the rest of the vector in which a row ends. */
export function zeroVector(address: usize): void {
  v128.store(address, i32x4.splat(0));
}

/** `matrix = matrix * decay + column x row`, in FP32. */
export function decayAndAdd(matrix: usize, decay: f32, column: usize, row: usize, rows: usize, rowBytes: usize): void {
  const decays = f32x4.splat(decay);
  for (const end = column + 4 * rows; column < end; column += 4, matrix += rowBytes) {
    const factor = v128.load32_splat(column);
    for (let at: usize = 0; at < rowBytes; at += 16) {
      const kept = f32x4.mul(v128.load(matrix + at), decays);
      v128.store(matrix + at, f32x4.add(kept, f32x4.mul(v128.load(row + at), factor)));
    }
  }
}

/** `Sum` is `f32` for rows of FP32, and `i32` for rows of 16-bit integers. */
function multiplyAdd<Sum>(sums: v128, x: v128, y: v128): v128 {
  return v128.add<Sum>(sums, isFloat<Sum>() ? f32x4.mul(x, y) : i32x4.dot_i16x8_s(x, y));
}

function addPairs<Sum>(x: v128, y: v128): v128 {
  return v128.add<Sum>(i32x4.shuffle(x, y, 0, 2, 4, 6), i32x4.shuffle(x, y, 1, 3, 5, 7));
}

/** Adds up the lanes of each of four vectors, and stores the totals as FP32. */
function storeTotals<Sum>(target: usize, s0: v128, s1: v128, s2: v128, s3: v128): void {
  const totals = addPairs<Sum>(addPairs<Sum>(s0, s1), addPairs<Sum>(s2, s3));
  v128.store(target, isFloat<Sum>() ? totals : f32x4.convert_i32x4_s(totals));
}

/** One row of `a` times four rows of weights. */
function oneByFour<Sum>(out: usize, a: usize, weights: usize, rowBytes: usize, stride: usize): void {
  let s0 = i32x4.splat(0);
  let s1 = s0;
  let s2 = s0;
  let s3 = s0;
  for (const end = a + rowBytes; a < end; a += 16, weights += 16) {
    const x = v128.load(a);
    s0 = multiplyAdd<Sum>(s0, x, v128.load(weights));
    s1 = multiplyAdd<Sum>(s1, x, v128.load(weights + stride));
    s2 = multiplyAdd<Sum>(s2, x, v128.load(weights + 2 * stride));
    s3 = multiplyAdd<Sum>(s3, x, v128.load(weights + 3 * stride));
  }
  storeTotals<Sum>(out, s0, s1, s2, s3);
}

/** Two rows of `a`, with the same additions in the same order. A third would not fit x86's 16 vector registers. */
function twoByFour<Sum>(out: usize, outStride: usize, a: usize, weights: usize, rowBytes: usize, stride: usize): void {
  let s0 = i32x4.splat(0);
  let s1 = s0;
  let s2 = s0;
  let s3 = s0;
  let t0 = s0;
  let t1 = s0;
  let t2 = s0;
  let t3 = s0;
  for (const end = a + rowBytes; a < end; a += 16, weights += 16) {
    const x = v128.load(a);
    const y = v128.load(a + stride);
    const w0 = v128.load(weights);
    s0 = multiplyAdd<Sum>(s0, x, w0);
    t0 = multiplyAdd<Sum>(t0, y, w0);
    const w1 = v128.load(weights + stride);
    s1 = multiplyAdd<Sum>(s1, x, w1);
    t1 = multiplyAdd<Sum>(t1, y, w1);
    const w2 = v128.load(weights + 2 * stride);
    s2 = multiplyAdd<Sum>(s2, x, w2);
    t2 = multiplyAdd<Sum>(t2, y, w2);
    const w3 = v128.load(weights + 3 * stride);
    s3 = multiplyAdd<Sum>(s3, x, w3);
    t3 = multiplyAdd<Sum>(t3, y, w3);
  }
  storeTotals<Sum>(out, s0, s1, s2, s3);
  storeTotals<Sum>(out + outStride, t0, t1, t2, t3);
}

/**
 * `out[rows, columns] = a @ weights.T`, where `columns` is a multiple of 4 and both operands' rows are `stride` apart.
 */
function multiply<Sum>(
  out: usize,
  a: usize,
  weights: usize,
  rows: usize,
  columns: usize,
  rowBytes: usize,
  stride: usize,
): void {
  for (let column: usize = 0; column < columns; column += 4) {
    for (let row: usize = 0; row < rows; row += 2) {
      const corner = out + 4 * (row * columns + column);
      if (row + 1 === rows) oneByFour<Sum>(corner, a + row * stride, weights + column * stride, rowBytes, stride);
      else twoByFour<Sum>(corner, 4 * columns, a + row * stride, weights + column * stride, rowBytes, stride);
    }
  }
}

export function multiplyTile(
  areIntegers: bool,
  out: usize,
  a: usize,
  weights: usize,
  rows: usize,
  columns: usize,
  rowBytes: usize,
  stride: usize,
): void {
  if (areIntegers) multiply<i32>(out, a, weights, rows, columns, rowBytes, stride);
  else multiply<f32>(out, a, weights, rows, columns, rowBytes, stride);
}
