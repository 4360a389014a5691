const ROTATIONS = [13, 15, 26, 6, 17, 29, 16, 24];

/** Threefry-2x32 with 20 rounds (Salmon et al., 2011), as in native/elementwise.cu. */
export function threefry(seed: number, counter: number): [number, number] {
  const [low, high] = [seed >>> 0, Math.floor(seed / 2 ** 32)];
  const key = [low, high, low ^ high ^ 0x1bd11bda];
  let x = (counter + low) | 0;
  let y = (Math.floor(counter / 2 ** 32) + high) | 0;
  for (let round = 0; round < 20; round++) {
    x = (x + y) | 0;
    y = ((y << ROTATIONS[round % 8]) | (y >>> (32 - ROTATIONS[round % 8]))) ^ x;
    if (round % 4 === 3) {
      const step = (round + 1) / 4;
      x = (x + key[step % 3]) | 0;
      y = (y + key[(step + 1) % 3] + step) | 0;
    }
  }
  return [x >>> 0, y >>> 0];
}

/** Each counter gives two normals by the Box-Muller transform. */
export function normals(count: number, seed: number, deviation: number): Float64Array {
  const values = new Float64Array(count + (count % 2));
  for (let pair = 0; 2 * pair < count; pair++) {
    const [x, y] = threefry(seed, pair);
    const radius = deviation * Math.sqrt(-2 * Math.log((x + 0.5) / 2 ** 32));
    const angle = (Math.PI * (y + 0.5)) / 2 ** 31;
    values[2 * pair] = radius * Math.cos(angle);
    values[2 * pair + 1] = radius * Math.sin(angle);
  }
  return values.subarray(0, count);
}
