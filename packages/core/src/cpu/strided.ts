import { itemBytes } from "../dtypes/dtype.ts";
import type { Region } from "../runtime/Backend.ts";
import { mergeAxes } from "../tensor/Layout.ts";

/** The bytes from a CPU region's first element to its last. */
export function spanOf({ block, address, layout }: Region): Uint8Array {
  if (layout.extent === 0) return new Uint8Array();
  return new Uint8Array(block.buffer as ArrayBuffer, address - block.address, layout.extent);
}

/** Bytes are moved in words of their element's size, up to four. */
const WORDS = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array } as const;

/** Below this many words, a loop is faster than making a view for `set`. */
const SHORT_RUN = 32;

type Words = Uint8Array | Uint16Array | Uint32Array;

function copyWords(
  target: Words,
  to: number,
  toStep: number,
  source: Words,
  from: number,
  fromStep: number,
  count: number,
): void {
  for (let i = 0; i < count; i++) target[to + i * toStep] = source[from + i * fromStep];
}

/** Copies between the region and its row-major bytes. */
function transfer(region: Region, bytes: Uint8Array, direction: "gather" | "scatter"): void {
  const { layout } = region;
  if (layout.count === 0) return;
  const item = itemBytes(layout.dtype);
  const wordBytes = (bytes.byteOffset % item === 0 ? Math.min(item, 4) : 1) as keyof typeof WORDS;
  const [strided, packed] = [spanOf(region), bytes].map(
    (it) => new WORDS[wordBytes](it.buffer as ArrayBuffer, it.byteOffset, Math.floor(it.length / wordBytes)),
  );
  const isGather = direction === "gather";
  const target = isGather ? packed : strided;
  const source = isGather ? strided : packed;
  const words = item / wordBytes;
  const axes = mergeAxes(layout.shape, [layout.strides]);
  const run = words * (axes[0]?.strides[0] === 1 ? (axes.shift()?.size as number) : 1);

  let done = 0;
  const walk = (depth: number, first: number): void => {
    const size = axes[depth]?.size ?? 1;
    const step = (axes[depth]?.strides[0] ?? 0) * words;
    if (depth > 0) {
      for (let i = 0; i < size; i++) walk(depth - 1, first + i * step);
      return;
    }
    if (run === 1) {
      if (isGather) copyWords(target, done, 1, source, first, step, size);
      else copyWords(target, first, step, source, done, 1, size);
      done += size;
      return;
    }
    for (let i = 0; i < size; i++, done += run) {
      const to = isGather ? done : first + i * step;
      const from = isGather ? first + i * step : done;
      if (run > SHORT_RUN) target.set(source.subarray(from, from + run), to);
      else for (let k = 0; k < run; k++) target[to + k] = source[from + k];
    }
  };
  walk(Math.max(axes.length - 1, 0), 0);
}

/** A row-major copy of the region's bytes. */
export function gather(region: Region): Uint8Array {
  if (region.layout.isContiguous) return spanOf(region).slice();
  const bytes = new Uint8Array(region.layout.byteLength);
  transfer(region, bytes, "gather");
  return bytes;
}

export function scatter(region: Region, bytes: Uint8Array): void {
  if (region.layout.isContiguous) spanOf(region).set(bytes.subarray(0, region.layout.byteLength));
  else transfer(region, bytes, "scatter");
}
