// AssemblyScript. Each export widens `count` codes of one format from `source` to `target`: floats to FP32, integers
// to 16 bits. It works in whole vectors of codes, so it may read and write up to 31 values more.

function interleaveLow(even: v128, odd: v128): v128 {
  return i8x16.shuffle(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

function interleaveHigh(even: v128, odd: v128): v128 {
  return i8x16.shuffle(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

/** A BF16 is the upper half of its FP32. */
function storeEightBfloat16(target: usize, codes: v128): void {
  const zeros = i16x8.splat(0);
  v128.store(target, i16x8.shuffle(zeros, codes, 0, 8, 1, 9, 2, 10, 3, 11));
  v128.store(target, i16x8.shuffle(zeros, codes, 4, 12, 5, 13, 6, 14, 7, 15), 16);
}

function storeSixteenInt8(target: usize, codes: v128): void {
  v128.store(target, i16x8.extend_low_i8x16_s(codes));
  v128.store(target, i16x8.extend_high_i8x16_s(codes), 16);
}

export function float32(target: usize, source: usize, count: usize): void {
  for (let i: usize = 0; i < count; i += 4) v128.store(target + 4 * i, v128.load(source + 4 * i));
}

export function bfloat16(target: usize, source: usize, count: usize): void {
  for (let i: usize = 0; i < count; i += 8) storeEightBfloat16(target + 4 * i, v128.load(source + 2 * i));
}

/** Subnormal codes are converted as integers, because arithmetic on subnormal floats is slow on many processors. */
export function float16(target: usize, source: usize, count: usize): void {
  const rebias = i32x4.splat((127 - 15) << 23);
  for (let i: usize = 0; i < count; i += 4) {
    const codes = v128.load16x4_u(source + 2 * i);
    const magnitude = v128.and(codes, i32x4.splat(0x7fff));
    const toInfinite = v128.and(i32x4.gt_s(magnitude, i32x4.splat(0x7bff)), rebias);
    const normal = i32x4.add(i32x4.add(i32x4.shl(magnitude, 13), rebias), toInfinite);
    const subnormal = f32x4.mul(f32x4.convert_i32x4_s(magnitude), f32x4.splat(1.0 / 0x1000000));
    const size = v128.bitselect(normal, subnormal, i32x4.gt_s(magnitude, i32x4.splat(0x3ff)));
    v128.store(target + 4 * i, v128.or(size, i32x4.shl(v128.xor(codes, magnitude), 16)));
  }
}

/** Every E4M3 value is a BF16, whose high and low bytes are made apart. */
export function float8_e4m3fn(target: usize, source: usize, count: usize): void {
  // The bits in which the eight subnormal codes differ from what the formula for normal ones gives.
  const subnormalHigh = i8x16(0x3c, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  const subnormalLow = i8x16(0, 0x10, 0xa0 as i8, 0xf0 as i8, 0x40, 0x70, 0x20, 0x10, 0, 0, 0, 0, 0, 0, 0, 0);
  for (let i: usize = 0; i < count; i += 16) {
    const codes = v128.load(source + i);
    const magnitude = v128.and(codes, i8x16.splat(0x7f));
    const normalHigh = i8x16.add(i8x16.shr_u(magnitude, 4), i8x16.splat((127 - 7) / 2));
    const signAndNan = v128.or(v128.xor(codes, magnitude), i8x16.eq(magnitude, i8x16.splat(0x7f)));
    const high = v128.or(v128.xor(normalHigh, i8x16.swizzle(subnormalHigh, magnitude)), signAndNan);
    const low = v128.xor(i8x16.shl(magnitude, 4), i8x16.swizzle(subnormalLow, magnitude));
    storeEightBfloat16(target + 4 * i, interleaveLow(low, high));
    storeEightBfloat16(target + 4 * i + 32, interleaveHigh(low, high));
  }
}

export function int8(target: usize, source: usize, count: usize): void {
  for (let i: usize = 0; i < count; i += 16) storeSixteenInt8(target + 2 * i, v128.load(source + i));
}

/** Two's complement, with the even value in the low four bits. */
export function int4(target: usize, source: usize, count: usize): void {
  const values = i8x16(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
  for (let i: usize = 0; i < count; i += 32) {
    const codes = v128.load(source + i / 2);
    const even = i8x16.swizzle(values, v128.and(codes, i8x16.splat(15)));
    const odd = i8x16.swizzle(values, i8x16.shr_u(codes, 4));
    storeSixteenInt8(target + 2 * i, interleaveLow(even, odd));
    storeSixteenInt8(target + 2 * i + 32, interleaveHigh(even, odd));
  }
}

/** In w4a16-gemm's order: of each 32 codes, 16-bit word h holds numbers h, h + 8, h + 16 and h + 24. */
function widenPacked(target: usize, source: usize, count: usize, values: v128, unit: f32): void {
  for (let i: usize = 0; i < count; i += 32) {
    const codes = v128.load(source + i / 2);
    const low = i8x16.swizzle(values, v128.and(codes, i8x16.splat(15)));
    const high = i8x16.swizzle(values, i8x16.shr_u(codes, 4));
    storeUpperBytes(target + 4 * i, i16x8.shl(low, 8), unit);
    storeUpperBytes(target + 4 * i + 32, i16x8.shl(high, 8), unit);
    storeUpperBytes(target + 4 * i + 64, low, unit);
    storeUpperBytes(target + 4 * i + 96, high, unit);
  }
}

/** The signed upper bytes of eight 16-bit words, times `unit`, as FP32. */
function storeUpperBytes(target: usize, words: v128, unit: f32): void {
  const integers = i16x8.shr_s(words, 8);
  v128.store(target, f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_low_i16x8_s(integers)), f32x4.splat(unit)));
  v128.store(target, f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_high_i16x8_s(integers)), f32x4.splat(unit)), 16);
}

export function packedInt4(target: usize, source: usize, count: usize): void {
  widenPacked(target, source, count, i8x16(-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7), 1);
}

export function packedE2m1(target: usize, source: usize, count: usize): void {
  widenPacked(target, source, count, i8x16(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12), 0.5);
}
