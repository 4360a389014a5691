import { cpu, seeded } from "@warpfuse/testing";

/** `lengths` holds each sequence's new tokens and keys. Pages are shuffled, and all that is unused is NaN or wild. */
export function pagedCall(lengths: readonly (readonly [number, number])[], shape = {}, seed = 0) {
  const { group = 2, keyHeads = 2, size = 64, pageSize = 16, dtype = "bfloat16", index = "int32", padding = 0 } = shape;
  const choose = seeded(seed);
  const counts = lengths.map(([, keys]) => Math.ceil(keys / pageSize));
  const free = [...Array(counts.reduce((sum, it) => sum + it, 1)).keys()];
  const [kCache, vCache] = [1, 2].map((i) =>
    cpu.randn([free.length, pageSize, keyHeads, size], dtype, { seed: seed + i }),
  );
  const spoil = (page: number, from: number) => {
    for (const cache of [kCache, vCache])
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
    kCache,
    vCache,
    pageTable: cpu.tensor(table, [lengths.length, width], index),
    seqlensKv: cpu.tensor(
      lengths.map(([, keys]) => keys),
      [lengths.length],
      index,
    ),
    cuSeqlensQ: cpu.tensor(bounds, [bounds.length], index),
  };
}
