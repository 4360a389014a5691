const GOLDEN_RATIO = 0x9e3779b9;

/** MurmurHash3's finaliser. */
function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

/** Each token's standard Gumbel number for a seed's two words and a position, as `Noise` in native/sampling.cuh. */
export function gumbelNoise(seedLow: number, seedHigh: number, position: number): (token: number) => number {
  const low = mix(seedLow + GOLDEN_RATIO);
  const high = mix(seedHigh + low + GOLDEN_RATIO);
  const first = mix(low ^ mix(position + high));
  const second = mix(high + first);
  return (token) => {
    const uniform = Math.min(Math.fround(Math.fround(mix(mix(token + first) ^ second)) + 0.5) * 2 ** -32, 1 - 2 ** -24);
    return -Math.log(-Math.log1p(-uniform));
  };
}
