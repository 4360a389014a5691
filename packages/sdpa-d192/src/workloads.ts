import type { Device, Tensor } from "@warpfuse/core";
import { ceilDiv, type Excerpt, itemBytes, mapTensors, type Tensors, type Workload } from "@warpfuse/core/kit";
import { type SdpaDType, VALUE_SIZE } from "./contract.ts";
import { sdpa } from "./index.ts";

type Shape = {
  b: number;
  h: number;
  sq: number;
  skv: number;
  causal: boolean;
  d?: number;
  hkv?: number;
  dtype?: SdpaDType;
  /** Keys seen to the left. */
  window?: number;
  mxfp8?: boolean;
  /** The batch as one tensor, with sequences from a quarter of `sq` to seven quarters. */
  packed?: boolean;
  /** Views of `[B, H, S, D]` tensors. */
  headsFirst?: boolean;
};

const EXCERPT_ROWS = 2;
const ROW_ERROR = { bfloat16: 8e-3, float16: 1.5e-3, float8_e4m3fn: 8e-2 };

function lengthsOf({ b, sq, packed }: Shape): number[] {
  return Array.from({ length: b }, (_, n) => (packed ? Math.round(sq * (0.25 + (1.5 * ((3 * n) % b)) / (b - 1))) : sq));
}

/** Codes of this size use E4M3's range, and the scales bring them back to unit normals. */
const CODE_DEVIATION = 64;

function scalesFor(device: Device, { q, k, v }: Tensors, isBlockScaled = false): Tensors {
  const shapes = {
    qScale: q.shape.with(-1, 6),
    kScale: k.shape.with(-1, 6),
    vScale: v.shape.with(1, ceilDiv(v.shape[1], 32)),
  };
  const make = (shape: number[]): Tensor =>
    isBlockScaled ? device.empty(shape, "float8_e8m0fnu") : device.empty([1], "float32");
  return Object.fromEntries(
    Object.entries(shapes).map(([name, shape]) => [name, make(shape).fill(1 / CODE_DEVIATION)]),
  );
}

const workload: Workload<Shape> = {
  op: sdpa,
  demo: {
    model: "DeepSeek V3",
    cuda: { b: 2, h: 128, sq: 2048, skv: 2048, causal: true },
    cpu: { b: 1, h: 2, sq: 64, skv: 64, causal: true },
  },

  bytes: ({ b, h, sq, skv, d = 192, hkv = h, dtype = "bfloat16", mxfp8 }) =>
    b * ((h * sq * d + hkv * skv * (d + VALUE_SIZE)) * (mxfp8 ? 1 : itemBytes(dtype)) + 2 * h * sq * VALUE_SIZE),

  /** Of the visible scores alone. */
  operations(shape) {
    const { h, skv, causal, d = 192, window = Infinity } = shape;
    const scoresOf = (rows: number): number =>
      causal ? (rows ** 2 - Math.max(rows - window, 0) ** 2) / 2 : rows * skv;
    return 2 * h * (d + VALUE_SIZE) * lengthsOf(shape).reduce((sum, rows) => sum + scoresOf(rows), 0);
  },

  make(device, shape, seed) {
    const {
      b,
      h,
      sq,
      skv,
      causal,
      d = 192,
      hkv = h,
      mxfp8,
      dtype = mxfp8 ? "float8_e4m3fn" : "bfloat16",
      window,
      packed,
      headsFirst,
    } = shape;
    const bounds = [0];
    for (const [n, rows] of lengthsOf(shape).entries()) bounds.push(bounds[n] + rows);
    const std = dtype === "float8_e4m3fn" ? CODE_DEVIATION : 1;
    const random = (i: number, rows: number, heads: number, size: number): Tensor => {
      const normals = (...sizes: number[]): Tensor => device.randn(sizes, dtype, { seed: seed + i, std });
      if (headsFirst) return normals(b, heads, rows, size).permute(0, 2, 1, 3);
      return packed ? normals(bounds[b], heads, size) : normals(b, rows, heads, size);
    };
    const tensors = { q: random(0, sq, h, d), k: random(1, skv, hkv, d), v: random(2, skv, hkv, VALUE_SIZE) };
    const more = {
      ...(std > 1 && scalesFor(device, tensors, mxfp8)),
      ...(packed && { cuSeqlensQ: device.tensor(bounds, [b + 1], "int32") }),
    };
    return { inputs: { ...tensors, ...more }, options: { causal, window: { left: window } } };
  },

  /** The last rows of the last head of the last sequence. */
  excerpts({ inputs: { q, k, v }, options }, shape): Excerpt[] {
    const last = (tensor: Tensor, dim: number, count: number): Tensor =>
      tensor.narrow(dim, (tensor.shape.at(dim) as number) - count, count);
    const ofLast = (tensor: Tensor): Tensor =>
      shape.packed ? tensor.reshape([1, ...tensor.shape]) : last(tensor, 0, 1);
    const cut = (tensor: Tensor, rows: number): Tensor => last(last(ofLast(tensor), 1, rows), 2, 1);
    const keys = shape.packed ? (lengthsOf(shape).at(-1) as number) : shape.skv;
    const tensors = { q: cut(q, EXCERPT_ROWS), ...mapTensors({ k, v }, (it) => cut(it, keys)) };
    const isFp8 = q.dtype === "float8_e4m3fn";
    return [
      {
        inputs: { ...tensors, ...(isFp8 && scalesFor(q.device, tensors)) },
        options: { ...options, align: "bottom-right" },
        pick: ({ out, lse }) => ({ out: cut(out, EXCERPT_ROWS), lse: last(last(ofLast(lse), 1, 1), 2, EXCERPT_ROWS) }),
        tolerances: { out: { rowError: ROW_ERROR[shape.dtype ?? "bfloat16"] }, lse: { absError: isFp8 ? 3e-2 : 1e-3 } },
      },
    ];
  },
};

export const workloads: readonly Workload[] = [workload];
