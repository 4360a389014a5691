const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

/** Threefry-2x32 with 20 rounds (Salmon et al., 2011), as in native/elementwise.cu. Fills and gives `words`. */
export function threefry(seed: number, counter: number, words = new Uint32Array(2)): Uint32Array {
  // The key's three words take turns: `first` and `second` are added after every four rounds.
  let first = seed | 0;
  let second = (seed / 2 ** 32) | 0;
  let x = ((counter | 0) + first) | 0;
  let y = (((counter / 2 ** 32) | 0) + second) | 0;
  for (let step = 1; step <= 5; step++) {
    const isOdd = step % 2 === 1;
    x = (x + y) | 0;
    y = rotate(y, isOdd ? 13 : 17) ^ x;
    x = (x + y) | 0;
    y = rotate(y, isOdd ? 15 : 29) ^ x;
    x = (x + y) | 0;
    y = rotate(y, isOdd ? 26 : 16) ^ x;
    x = (x + y) | 0;
    y = rotate(y, isOdd ? 6 : 24) ^ x;
    const third = first ^ second ^ 0x1bd11bda;
    first = second;
    second = third;
    x = (x + first) | 0;
    y = (y + second + step) | 0;
  }
  words[0] = x;
  words[1] = y;
  return words;
}

/** A word's upper bits choose one of this many angles, and its lower bits turn a little further. */
const COARSE_BITS = 10;
const coarseAngle = (_: unknown, i: number): number => (2 * Math.PI * i) / 2 ** COARSE_BITS;
const COSINES = Float64Array.from({ length: 2 ** COARSE_BITS }, coarseAngle).map(Math.cos);
const SINES = Float64Array.from({ length: 2 ** COARSE_BITS }, coarseAngle).map(Math.sin);

/** Each counter gives two normals by the Box-Muller transform. */
export function normals(count: number, seed: number, deviation: number): Float64Array {
  const values = new Float64Array(count + (count % 2));
  const words = new Uint32Array(2);
  for (let pair = 0; 2 * pair < count; pair++) {
    threefry(seed, pair, words);
    const radius = deviation * Math.sqrt(-2 * Math.log((words[0] + 0.5) / 2 ** 32));
    const coarse = words[1] >>> (32 - COARSE_BITS);
    // The rest of the angle is so small that these terms give its sine and cosine to FP64's precision.
    const rest = ((words[1] & (-1 >>> COARSE_BITS)) + 0.5) * (Math.PI / 2 ** 31);
    const square = rest * rest;
    const cos = 1 - square * (1 / 2 - square * (1 / 24));
    const sin = rest * (1 - square * (1 / 6 - square * (1 / 120)));
    values[2 * pair] = radius * (COSINES[coarse] * cos - SINES[coarse] * sin);
    values[2 * pair + 1] = radius * (SINES[coarse] * cos + COSINES[coarse] * sin);
  }
  return values.subarray(0, count);
}
