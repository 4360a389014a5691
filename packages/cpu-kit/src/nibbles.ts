/** Nibble 0 is the low four bits of byte 0. */
export function nibbleAt(bytes: Uint8Array, place: number): number {
  return (bytes[Math.floor(place / 2)] >> (4 * (place & 1))) & 15;
}

/** The nibble that holds a code in w4a16-gemm's order: of each 32, 16-bit word h has h, h + 8, h + 16 and h + 24. */
export function packedPlaceOf(index: number): number {
  return index - (index & 31) + 4 * (index & 7) + ((index >> 3) & 3);
}
