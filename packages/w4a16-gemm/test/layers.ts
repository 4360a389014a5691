// Seeded four-bit layers, their plain values, and the tensors in which checkpoints would hold them.
import { cpu, seeded } from "@warpfuse/testing";
import { packW4 } from "../dist/index.js";

const E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6];
const IN_ORDER = [0, 1, 2, 3, 4, 5, 6, 7];
const AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7];

export const FORMATS = {
  "INT4 by 128": { group: 128, dtype: "bfloat16" },
  "INT4 by 64 with zeros": { group: 64, dtype: "bfloat16", hasZeros: true },
  "INT4 by 32 with FP16 scales and zeros": { group: 32, dtype: "float16", hasZeros: true },
  "INT4 by rows": { group: Infinity, dtype: "float16" },
  NVFP4: { group: 16, dtype: "float8_e4m3fn" },
  MXFP4: { group: 32, dtype: "float8_e8m0fnu" },
};

export async function seededLayer(n, k, { group, dtype, hasZeros = false }, seed = 1) {
  const choose = seeded(seed);
  const groups = Math.max(Math.ceil(k / group), 1);
  const draw = (count, least, most) => Float64Array.from({ length: count }, () => choose.integer(least, most));
  const codes = draw(n * k, 0, 15);
  const zeros = hasZeros ? draw(n * groups, 0, 15) : undefined;
  const sizes = draw(n * groups, 500, 4000).map((it) => it / 65536);
  const scales = cpu.tensor(sizes, [n, groups], dtype);
  const factors = await scales.toArray();
  const values = codes.map((code, i) => {
    const at = Math.floor(i / k) * groups + Math.floor((i % k) / group);
    return (
      factors[at] * (dtype.startsWith("float8") ? E2M1[code % 8] * (code < 8 ? 1 : -1) : code - (zeros?.[at] ?? 8))
    );
  });
  return { n, k, groups, codes, zeros, scales, values };
}

/** `[rows, columns]` words, whose nibbles hold `at(row, column, i)` for each i of `order`. A -1 borrows. */
function words(rows, columns, at, order = IN_ORDER) {
  const all = new Int32Array(rows * columns).map((_, i) =>
    order.reduce((word, it, nibble) => word + (at(Math.floor(i / columns), i % columns, it) || 0) * 16 ** nibble, 0),
  );
  return cpu.tensor(all, [rows, columns], "int32");
}

export function storedAs(layout, { n, k, groups, codes, zeros, scales }) {
  const code = (row, column) => codes[row * k + column];
  const zero = (row, group) => zeros[row * groups + group] - (layout === "gptq" ? 1 : 0);
  if (layout === "rows") {
    return {
      codes: words(n, k / 8, (row, word, i) => code(row, 8 * word + i)),
      scales,
      ...(zeros && { zeros: words(Math.ceil(n / 8), groups, (word, group, i) => zero(8 * word + i, group)) }),
    };
  }
  const order = layout === "awq" ? AWQ_ORDER : IN_ORDER;
  return {
    codes:
      layout === "awq"
        ? words(k, n / 8, (column, word, i) => code(8 * word + i, column), order)
        : words(k / 8, n, (word, row, i) => code(row, 8 * word + i)),
    scales: scales.permute(1, 0).contiguous(),
    ...(zeros && { zeros: words(groups, n / 8, (group, word, i) => zero(8 * word + i, group), order) }),
  };
}

export function packedOf(layer) {
  return packW4(storedAs("rows", layer));
}

export function moved(tensors, device) {
  return Object.fromEntries(Object.entries(tensors).map(([name, it]) => [name, it.to(device)]));
}
