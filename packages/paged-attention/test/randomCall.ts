import { cpu, seeded } from "@warpfuse/testing";

/** Rows of codes that use most of E4M3's range, with scales from 1 to 8 times the least. */
function scaledCodes(shape, seed: number) {
  const rows = shape.slice(0, -1);
  const choose = seeded(seed);
  const scales = Array.from({ length: rows[0] * rows[1] * rows[2] }, () => choose.integer(100, 800) / 30_000);
  return [cpu.randn(shape, "float32", { seed, std: 64 }).cast("float8_e4m3fn"), cpu.tensor(scales, rows, "float32")];
}

/** `lengths` holds each sequence's new tokens and keys. Pages are shuffled, and all that is unused is NaN or wild. */
export function pagedCall(lengths: readonly (readonly [number, number])[], shape = {}, seed = 0) {
  const { group = 2, keyHeads = 2, size = 64, pageSize = 16, dtype = "bfloat16", index = "int32", padding = 0 } = shape;
  const choose = seeded(seed);
  const counts = lengths.map(([, keys]) => Math.ceil(keys / pageSize));
  const free = [...Array(counts.reduce((sum, it) => sum + it, 1)).keys()];
  const cacheShape = [free.length, pageSize, keyHeads, size];
  const [[kCache, kScale], [vCache, vScale]] = [1, 2].map((i) =>
    shape.fp8 ? scaledCodes(cacheShape, seed + i) : [cpu.randn(cacheShape, dtype, { seed: seed + i })],
  );
  const caches = { kCache, vCache, ...(shape.fp8 && { kScale, vScale }) };
  const spoil = (page: number, from: number) => {
    for (const cache of Object.values(caches))
      cache
        .select(0, page)
        .narrow(0, from, pageSize - from)
        .fill(NaN);
  };
  const width = Math.max(...counts) + 1;
  const table = lengths.flatMap(([, keys], n) => {
    const pages = Array.from({ length: counts[n] }, () => free.splice(choose.integer(0, free.length - 1), 1)[0]);
    if (keys % pageSize > 0) spoil(pages.at(-1), keys % pageSize);
    return Array.from({ length: width }, (_, i) => pages[i] ?? choose.oneOf(-1, 2 ** 31 - 1, free[0]));
  });
  spoil(free[0], 0);
  const bounds = [padding];
  for (const [tokens] of lengths) bounds.push(bounds.at(-1) + tokens);
  return {
    q: cpu.randn([bounds.at(-1) + padding, group * keyHeads, size], dtype, { seed }),
    ...caches,
    pageTable: cpu.tensor(table, [lengths.length, width], index),
    seqlensKv: cpu.tensor(
      lengths.map(([, keys]) => keys),
      [lengths.length],
      index,
    ),
    cuSeqlensQ: cpu.tensor(bounds, [bounds.length], index),
  };
}
