import { itemBytes } from "../dtypes/dtype.ts";
import type { Region } from "../runtime/Backend.ts";
import { mergeAxes } from "../tensor/Layout.ts";

/** The bytes from a CPU region's first element to its last. */
export function spanOf({ block, address, layout }: Region): Uint8Array {
  if (layout.extent === 0) return new Uint8Array();
  return new Uint8Array(block.buffer as ArrayBuffer, address - block.address, layout.extent);
}

/** Visits the region's unbroken runs of bytes in row-major order, with each one's place there and when packed. */
function forEachRun({ layout }: Region, visit: (strided: number, packed: number, bytes: number) => void): void {
  if (layout.count === 0) return;
  const item = itemBytes(layout.dtype);
  const axes = mergeAxes(layout.shape, [layout.strides]);
  const run = item * (axes[0]?.strides[0] === 1 ? (axes.shift()?.size as number) : 1);
  let packed = 0;
  const walk = (depth: number, offset: number): void => {
    if (depth < 0) {
      visit(offset, packed, run);
      packed += run;
      return;
    }
    const { size, strides } = axes[depth];
    for (let i = 0; i < size; i++) walk(depth - 1, offset + i * strides[0] * item);
  };
  walk(axes.length - 1, 0);
}

function copyRun(target: Uint8Array, to: number, source: Uint8Array, from: number, bytes: number): void {
  if (bytes > 64) target.set(source.subarray(from, from + bytes), to);
  else for (let i = 0; i < bytes; i++) target[to + i] = source[from + i];
}

/** A row-major copy of the region's bytes. */
export function gather(region: Region): Uint8Array {
  const [span, bytes] = [spanOf(region), new Uint8Array(region.layout.byteLength)];
  forEachRun(region, (strided, packed, length) => copyRun(bytes, packed, span, strided, length));
  return bytes;
}

export function scatter(region: Region, bytes: Uint8Array): void {
  const span = spanOf(region);
  forEachRun(region, (strided, packed, length) => copyRun(span, strided, bytes, packed, length));
}
