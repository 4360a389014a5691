export function maskWords(tokens: number): number {
  return Math.ceil(tokens / 32);
}

export function setBits(mask: Int32Array, ids: ArrayLike<number>): void {
  for (let i = 0; i < ids.length; i++) mask[ids[i] >>> 5] |= 1 << (ids[i] & 31);
}

export function addMask(mask: Int32Array, other: Int32Array): void {
  for (let i = 0; i < other.length; i++) mask[i] |= other[i];
}
