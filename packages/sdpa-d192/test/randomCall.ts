import { product } from "@warpfuse/core/kit";
import { cpu, seeded } from "@warpfuse/testing";

export const ints = (values, device = cpu) => device.tensor(values, [values.length], "int32");

/** Against a reference that is itself rounded to the output's dtype. */
export const TOLERANCES = {
  bfloat16: { out: { rowError: 8e-3 }, lse: { absError: 1e-3 } },
  float16: { out: { rowError: 1.2e-3 }, lse: { absError: 1e-3 } },
  float8_e4m3fn: { out: { rowError: 8e-2 }, lse: { absError: 3e-2 } },
};

export function qkv(device, rows, keys, { dtype = "bfloat16", size = 192 } = {}) {
  const std = dtype === "float8_e4m3fn" ? 64 : 1;
  const random = (seed, ...shape) => device.randn(shape, dtype, { seed, std });
  const scales = ["qScale", "kScale", "vScale"].map((name, i) => [
    name,
    device.tensor([(1 + i / 4) / 80], [1], "float32"),
  ]);
  return {
    q: random(1, ...rows, size),
    k: random(2, ...keys, size),
    v: random(3, ...keys, 128),
    ...(std > 1 && Object.fromEntries(scales)),
  };
}

/** A call with a random choice of every feature. Rows that no sequence owns hold NaN. */
export function randomCall(seed, format) {
  const choose = seeded(seed);
  const dtype = format === "mxfp8" ? "float8_e4m3fn" : format;
  const size = choose.oneOf(192, 192, 128);
  const layout = choose.oneOf("dense", "lengths", format === "mxfp8" ? "lengths" : "packed");
  const batch = choose.integer(1, 3);
  const keyHeads = choose.integer(1, 2);
  const group = choose.integer(1, 2);
  const rows = choose.integer(1, choose.oneOf(20, 300));
  const keys = choose.integer(1, choose.oneOf(140, 520));
  const leading = layout === "packed" ? [] : [batch];
  const inputs = qkv(cpu, [...leading, rows, keyHeads * group], [...leading, keys, keyHeads], { dtype, size });

  const lengths = (most, count) => Array.from({ length: count }, () => choose.integer(0, most));
  const spoil = (tensor, first) => tensor.narrow(0, first, tensor.shape[0] - first).fill(NaN);
  if (layout === "lengths") {
    const ofQueries = lengths(rows, batch);
    const ofKeys = lengths(keys, batch);
    Object.assign(inputs, { seqlensQ: ints(ofQueries), seqlensKv: ints(ofKeys) });
    for (const [name, all] of Object.entries({ q: ofQueries, k: ofKeys, v: ofKeys })) {
      for (const [n, length] of all.entries()) spoil(inputs[name].select(0, n), length);
    }
  } else if (layout === "packed") {
    const [ofQueries, ofKeys] = [rows, keys].map((most) => lengths(most, batch + 2).sort((a, b) => a - b));
    Object.assign(inputs, { cuSeqlensQ: ints(ofQueries), cuSeqlensKv: ints(ofKeys) });
    for (const name of ["k", "v"]) spoil(inputs[name], ofKeys.at(-1));
  }
  if (format === "mxfp8") {
    const shapes = {
      qScale: inputs.q.shape.with(3, size / 32),
      kScale: inputs.k.shape.with(3, size / 32),
      vScale: inputs.v.shape.with(1, Math.ceil(keys / 32)),
    };
    for (const [name, shape] of Object.entries(shapes)) {
      inputs[name] = cpu.fromBytes(
        new Uint8Array(product(shape)).map(() => choose.integer(119, 122)),
        shape,
        "float8_e8m0fnu",
      );
    }
  } else if (size === 192 && choose.oneOf(true, false)) {
    Object.assign(inputs, { k: inputs.k.narrow(-1, 0, 128), kRope: inputs.k.narrow(-1, 128, 64).narrow(-2, 0, 1) });
  }
  if (seed % 3 === 0) inputs.sinks = cpu.randn([keyHeads * group], "float32", { seed, std: 4 });

  const bound = () => choose.oneOf(undefined, undefined, choose.integer(0, 200));
  const options = {
    causal: choose.oneOf(true, false),
    window: { left: bound(), right: bound() },
    align: choose.oneOf("top-left", "bottom-right"),
    config: { splits: choose.oneOf(1, 1, 2, 5) },
  };
  return { inputs, options, tolerances: TOLERANCES[format === "mxfp8" ? "bfloat16" : dtype] };
}
