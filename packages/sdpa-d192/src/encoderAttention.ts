import { type CommonOptions, defineOp, type OpMembers, type Tensor, WarpfuseError } from "@warpfuse/core";
import { type Call, ceilDiv, expectDims, finiteNumber, type HostTensor, listed, shapeError } from "@warpfuse/core/kit";
import { simdAttention } from "#cpu-kit";
import { kernels } from "./kernels.ts";
import { dot, logSumExp } from "./reference.ts";

type Half = Tensor<"bfloat16">;

export interface EncoderAttentionInputs {
  /** `[T, Hq, D]`, where D is 64, 72, 80 or 128. */
  readonly q: Half;
  /** `[T, Hkv, D]` */
  readonly k: Half;
  readonly v: Half;
  /** `[Hq, 2 T - 1]`: added to the scaled score, by `key - query + T - 1`. */
  readonly bias?: Tensor<"float32"> | undefined;
  /** `[T, 2]`: each query's first key, and the one after its last. Causal masks and windows are such ranges. */
  readonly keyRanges?: Tensor<"int32"> | undefined;
  /** `[T]`: false for a key that no query sees. */
  readonly keyMask?: Tensor<"bool"> | undefined;
}

export interface EncoderAttentionOptions extends CommonOptions<Half> {
  /** Default: `D ** -0.5`. */
  readonly scale?: number;
}

export interface EncoderAttention extends OpMembers<EncoderAttentionInputs, EncoderAttentionOptions> {
  (inputs: EncoderAttentionInputs, options?: EncoderAttentionOptions): Half;
}

const SIZES = [64, 72, 80, 128];
const TILE = 64;
const MOST_HEADS = 2 ** 15;
const MOST_TOKENS = 2 ** 24;
/** A warp's registers hold 32 queries of this size. */
const WIDEST_WHOLE = 80;
const HALF = { dtypes: ["bfloat16"] } as const;
const rules = {
  q: HALF,
  k: HALF,
  v: HALF,
  bias: { dtypes: ["float32"], optional: true },
  keyRanges: { dtypes: ["int32"], optional: true },
  keyMask: { dtypes: ["bool"], optional: true },
} as const;

type HostCall = Call<typeof rules, { scale: number | undefined }, HostTensor>;

function reference({ inputs, results, options }: HostCall): void {
  const [tokens, heads, size] = inputs.q.shape;
  const [, keyHeads] = inputs.k.shape;
  const q = inputs.q.read();
  const k = inputs.k.read();
  const v = inputs.v.read();
  const { scale = size ** -0.5 } = options;
  const bias = inputs.bias?.read();
  const ranges = inputs.keyRanges?.read();
  const mask = inputs.keyMask?.read();
  const out = new Float64Array(q.length);
  const all = Array.from({ length: tokens }, (_, key) => key);
  for (let row = 0; row < tokens; row++) {
    const seen = all.filter(
      (key) => (mask?.[key] ?? true) && (!ranges || (key >= ranges[2 * row] && key < ranges[2 * row + 1])),
    );
    for (let head = 0; head < heads; head++) {
      const own = (row * heads + head) * size;
      const ofBias = head * (2 * tokens - 1) - row + tokens - 1;
      const placeOf = (key: number): number => (key * keyHeads + Math.floor((head * keyHeads) / heads)) * size;
      const scores = seen.map((key) => scale * dot(q, own, k, placeOf(key), size) + (bias?.[ofBias + key] ?? 0));
      const total = logSumExp(scores);
      for (const [i, key] of seen.entries()) {
        const weight = Math.exp(scores[i] - total);
        const first = placeOf(key);
        for (let j = 0; j < size; j++) out[own + j] += weight * v[first + j];
      }
    }
  }
  results.out.write(out);
}

function vectorised({ inputs, results, options }: HostCall): void {
  const [tokens, heads, size] = inputs.q.shape;
  const [, keyHeads] = inputs.k.shape;
  const { q, k, v, bias, keyRanges, keyMask } = inputs;
  const [biases, ranges, mask] = [bias, keyRanges, keyMask].map((it) => it?.read());
  const values = v.read();
  // A weight of zero would not hide a NaN.
  for (let key = 0; mask && key < tokens; key++)
    if (!mask[key]) values.fill(0, key * keyHeads * size, (key + 1) * keyHeads * size);

  function adjust(scores: Float32Array, row: number, head: number): void {
    const from = ranges ? ranges[2 * row] : 0;
    const to = ranges ? ranges[2 * row + 1] : tokens;
    const ofBias = head * (2 * tokens - 1) - row + tokens - 1;
    for (let key = 0; key < tokens; key++) {
      if (key < from || key >= to || (mask && !mask[key])) scores[key] = -Infinity;
      else if (biases) scores[key] += biases[ofBias + key];
    }
  }
  const { scale = size ** -0.5 } = options;
  results.out.write(simdAttention({ q: q.read(), k: k.read(), v: values, heads, keyHeads, size, scale, adjust }));
}

/** Attention within one sequence, with the bias and the masks that text and vision encoders need. */
export const encoderAttention: EncoderAttention = defineOp({
  name: "encoderAttention",
  inputs: rules,
  options: { scale: finiteNumber(undefined) },
  knobs: {},
  kernels,

  check({ q, k, v, bias, keyRanges, keyMask }) {
    expectDims("q", q, ["T", "Hq", "D"]);
    const [tokens, heads, size] = q.shape;
    expectDims("k", k, [tokens, "Hkv", size]);
    expectDims("v", v, k.shape);
    expectDims("bias", bias, [heads, Math.max(2 * tokens - 1, 0)]);
    expectDims("keyRanges", keyRanges, [tokens, 2]);
    expectDims("keyMask", keyMask, [tokens]);
    if (!SIZES.includes(size)) throw shapeError(`a head must be ${listed(SIZES.map(String))} wide, but is ${size}`);
    if (heads > 0 && heads % k.shape[1] !== 0)
      throw shapeError(`q has ${heads} heads, which is no multiple of k's ${k.shape[1]}`);
    if (heads > MOST_HEADS || tokens > MOST_TOKENS)
      throw shapeError(`q must have at most ${MOST_TOKENS} tokens and ${MOST_HEADS} heads`);
    return { out: { dtype: q.dtype, shape: q.shape } };
  },

  checkIndices({ q, keyRanges }, read) {
    const outside = keyRanges && read("keyRanges").find((it) => it < 0 || it > q.shape[0]);
    if (outside !== undefined)
      throw new WarpfuseError("ERR_INDEX", `keyRanges holds ${outside}, outside 0 to ${q.shape[0]}`);
  },

  plan({ inputs, results, options }, planner) {
    const [q, k, v, out] = [inputs.q, inputs.k, inputs.v, results.out].map((it) => planner.alignedRows(it));
    const [tokens, heads, size] = q.shape;
    const { bias, keyRanges = null, keyMask = null } = inputs;
    const params = {
      q,
      k,
      v,
      out,
      bias: bias ? planner.alignedRows(bias, 4) : null,
      keyRanges,
      keyMask,
      tokens,
      headsPerKey: heads / k.shape[1],
      scale: options.scale ?? size ** -0.5,
    };
    if (!bias && !keyRanges && !keyMask && params.scale > 0 && size <= WIDEST_WHOLE && tokens > 2 * TILE) {
      const launches = [{ kernel: `encoder.${size}.whole`, grid: [ceilDiv(tokens, 2 * TILE), heads] as const, params }];
      return { name: "portable", reason: "every query sees every key, so a warp takes 32", config: {}, launches };
    }
    const launches = [{ kernel: `encoder.${size}`, grid: [ceilDiv(tokens, TILE), heads] as const, params }];
    return { name: "portable", reason: "a warp takes 16 queries, with their bias and masks", config: {}, launches };
  },

  reference,
  vectorised,
});
