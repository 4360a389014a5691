import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  expectDims,
  expectInteger,
  expectKvCaches,
  expectSameDType,
  finiteNumber,
  type HostTensor,
  itemBytes,
  shapeError,
  unexpected,
  writeFp8Rows,
} from "@warpfuse/core/kit";
import { FLOAT, HALF, type HalfDType } from "./floats.ts";
import { expectBelow, expectDistinct, INDEX } from "./indices.ts";
import { kernels } from "./kernels.ts";
import { normaliseRuns, type OffsetNormOptions, offsetNormRules } from "./norms.ts";

export interface RopeAppendInputs<D extends HalfDType = HalfDType> {
  /** `[T, Hq, D]`, where D is 64, 128 or 256. */
  readonly q: Tensor<D>;
  /** `[T, Hkv, D]` */
  readonly k: Tensor<D>;
  /** `[T, Hkv, D]` */
  readonly v: Tensor<D>;
  /** `[D]`: the weight of an RMS norm of each head of `q`. */
  readonly qNorm?: Tensor<FloatDType> | undefined;
  /** `[D]`: the same for `k`. */
  readonly kNorm?: Tensor<FloatDType> | undefined;
  /** `[R / 2]`, for the first R columns of a head. R is a multiple of 16. */
  readonly frequencies: Tensor<"float32">;
  /** `[T]`. They need not be the tokens' places in the cache. */
  readonly positions: Tensor<"int32">;
  /** `[T, 2]`, for mRoPE: a token's row and column in its picture, and zeros for text. It needs `sections`. */
  readonly offsets?: Tensor<"int32"> | undefined;
  /** `[T]`: `page * pageSize + offset`. A row outside the cache is not written. */
  readonly cacheRows: Tensor<"int32">;
  /** `[pages, pageSize, Hkv, D]`, updated in place. */
  readonly kCache: Tensor<D | "float8_e4m3fn">;
  /** `[pages, pageSize, Hkv, D]`, updated in place. */
  readonly vCache: Tensor<D | "float8_e4m3fn">;
  /** `[pages, pageSize, Hkv]`, with FP8 caches. Each head that is appended gets its largest magnitude over 448. */
  readonly kScale?: Tensor<"float32"> | undefined;
  /** The same for `vCache`. */
  readonly vScale?: Tensor<"float32"> | undefined;
}

export interface RopeAppendOptions extends OffsetNormOptions {
  /** Multiplies the columns that turn, as YaRN does. Default: 1. */
  readonly gain?: number;
  /** A config's interleaved `mrope_section`. Pair `3 i + 1` adds the row while `i < sections[1]`, and `3 i + 2` the column. */
  readonly sections?: readonly number[] | undefined;
}

export interface RopeAppend extends OpMembers<RopeAppendInputs, CommonOptions<Tensor<HalfDType>> & RopeAppendOptions> {
  <D extends HalfDType>(inputs: RopeAppendInputs<D>, options?: CommonOptions<Tensor<D>> & RopeAppendOptions): Tensor<D>;
}

const [HEAD_SIZES, THREADS, THREADS_PER_SM] = [[64, 128, 256], 128, 1024];
const NORM = { ...FLOAT, optional: true } as const;
const CACHE = { dtypes: [...HALF.dtypes, "float8_e4m3fn"], mutable: true } as const;
const SCALE = { dtypes: ["float32"], mutable: true, optional: true } as const;

function sectionsRule(value: unknown, name: string): readonly number[] | undefined {
  if (value === undefined) return undefined;
  if (!Array.isArray(value) || value.length !== 3) throw unexpected(name, "three numbers of pairs", value);
  return value.map((it) => expectInteger(`each of ${name}`, it, 0, 128));
}

/** Turns column i of each head with column i + R / 2, in place. */
function turn(heads: Float64Array, size: number, angles: Float64Array, gain: number): Float64Array {
  const pairs = angles.length;
  for (let i = 0; i < pairs; i++) {
    const cos = gain * Math.cos(angles[i]);
    const sin = gain * Math.sin(angles[i]);
    for (let at = i; at < heads.length; at += size) {
      const first = heads[at];
      const second = heads[at + pairs];
      heads[at] = first * cos - second * sin;
      heads[at + pairs] = second * cos + first * sin;
    }
  }
  return heads;
}

/** Norms and turns `q` and `k` (half-split RoPE), appends `k` and `v` to the paged caches, and gives the new `q`. */
export const ropeAppend: RopeAppend = defineOp({
  name: "ropeAppend",
  inputs: {
    ...{ q: HALF, k: HALF, v: HALF, qNorm: NORM, kNorm: NORM, frequencies: { dtypes: ["float32"] } },
    ...{ positions: INDEX, cacheRows: INDEX, kCache: CACHE, vCache: CACHE, kScale: SCALE, vScale: SCALE },
    offsets: { ...INDEX, optional: true },
  },
  options: { ...offsetNormRules, gain: finiteNumber<number>(1), sections: sectionsRule },
  knobs: {},
  kernels,

  check(
    { q, k, v, qNorm, kNorm, frequencies, positions, offsets, cacheRows, kCache, vCache, kScale, vScale },
    { sections },
  ) {
    expectSameDType({ q, k, v });
    expectDims("q", q, ["T", "Hq", "D"]);
    const [tokens, heads, size] = q.shape;
    if (heads === 0) throw shapeError("q must have at least one head");
    if (!HEAD_SIZES.includes(size)) throw shapeError(`a head of q must be 64, 128 or 256 wide, but is ${size}`);
    expectDims("k", k, [tokens, "Hkv", size]);
    expectDims("v", v, k.shape);
    for (const [name, it] of Object.entries({ qNorm, kNorm })) expectDims(name, it, [size]);
    for (const [name, it] of Object.entries({ positions, cacheRows })) expectDims(name, it, [tokens]);
    expectDims("offsets", offsets, [tokens, 2]);
    if (offsets && !sections) throw unexpected("with offsets, sections", "three numbers of pairs", sections);
    expectDims("kCache", kCache, ["pages", "pageSize", k.shape[1], size]);
    expectKvCaches({ q, kCache, vCache, kScale, vScale });
    expectDims("frequencies", frequencies, ["R / 2"]);
    const [pairs] = frequencies.shape;
    if (pairs % 8 !== 0 || 2 * pairs > size) {
      throw shapeError(`frequencies must hold a multiple of 8 values, at most ${size / 2}, but holds ${pairs}`);
    }
    return { out: { dtype: q.dtype, shape: q.shape } };
  },

  checkIndices({ kCache: { shape } }, read) {
    expectBelow("cacheRows", read("cacheRows"), shape[0] * shape[1]);
    expectDistinct("cacheRows", read("cacheRows"));
  },

  findFault: ({ cacheRows, kCache: { shape } }) => expectBelow("cacheRows", cacheRows.read(), shape[0] * shape[1]),

  plan({ inputs, results, options: { sections = [0, 0, 0], ...options } }, planner) {
    const { positions, offsets = null, cacheRows, kCache, vCache, kScale, vScale } = inputs;
    const [[tokens, queryHeads, size], [pages, pageSize, keyHeads]] = [inputs.q.shape, kCache.shape];
    const [q, k, v, qNorm, kNorm, frequencies, out] = [
      ...[inputs.q, inputs.k, inputs.v, inputs.qNorm, inputs.kNorm, inputs.frequencies, results.out],
    ].map((it) => (it ? planner.alignedRows(it) : null));
    const isFew = (tokens * (queryHeads + 2 * keyHeads) * size) / 8 <= THREADS_PER_SM * planner.target.smCount;
    const heads = isFew ? 1 : 4;
    const teams = ceilDiv(queryHeads, heads) + 2 * ceilDiv(keyHeads, heads);
    const caches = [kCache, vCache];
    const targets = kScale
      ? { caches: [null, null], codes: caches, scales: [kScale, vScale ?? null] }
      : { caches, codes: [null, null], scales: [null, null] };
    const hasAlignedCaches = caches.every((it) => it.hasAlignedRows(8 * itemBytes(it.dtype)));
    const form = kScale ? ".fp8" : options.gain === 1 ? "" : ".gain";
    const params = {
      ...{ sources: [q, k, v], norms: [qNorm, kNorm, null], ...targets, out },
      ...{ frequencies, positions, cacheRows, teams: divisor(teams), pageSize: divisor(pageSize) },
      ...{ cacheSize: pages * pageSize, tokens, queryHeads, keyHeads, size, pairs: inputs.frequencies.shape[0] },
      hasAlignedCaches,
      offsets,
      sectionEnds: [3 * sections[1], 3 * sections[2]],
      ...options,
      pastEnd: planner.faultFlag("cacheRows must be below the number of the caches' rows"),
    };
    const grid = [ceilDiv((tokens * teams * size) / 8, THREADS)] as const;
    return {
      name: "heads",
      reason: isFew ? "few tokens, so each head has its own lanes" : "four heads share their angles and weights",
      config: {},
      launches: [{ kernel: `ropeAppend.${inputs.q.dtype}.${heads}${form}`, grid, params }],
    };
  },

  reference({
    inputs: { q, k, v, qNorm, kNorm, kCache, vCache, kScale, vScale, ...inputs },
    results: { out },
    options,
  }) {
    const [pages, pageSize, , size] = kCache.shape;
    const [frequencies, positions] = [inputs.frequencies.read(), inputs.positions.read()];
    const offsets = inputs.offsets?.read();
    const qWeights = qNorm?.read();
    const kWeights = kNorm?.read();
    const { sections = [0, 0, 0] } = options;
    const offsetOf = (token: number, pair: number): number =>
      offsets && pair % 3 > 0 && pair < 3 * sections[pair % 3] ? offsets[2 * token + (pair % 3) - 1] : 0;
    for (const [token, row] of inputs.cacheRows.read().entries()) {
      const angles = frequencies.map((it, pair) =>
        Math.fround(Math.fround(positions[token] + offsetOf(token, pair)) * it),
      );
      const turned = (source: HostTensor, norm: Float64Array | undefined): Float64Array => {
        const heads = source.select(0, token).read();
        return turn(
          norm ? normaliseRuns(heads, norm, options.eps, options.weightOffset) : heads,
          size,
          angles,
          options.gain,
        );
      };
      out.select(0, token).write(turned(q, qWeights));
      if (row < 0 || row >= pages * pageSize) continue;
      const rowOf = (cache: HostTensor): HostTensor =>
        cache.select(0, Math.floor(row / pageSize)).select(0, row % pageSize);
      if (kScale && vScale) {
        writeFp8Rows(turned(k, kWeights), { data: rowOf(kCache), scale: rowOf(kScale) });
        writeFp8Rows(v.select(0, token).read(), { data: rowOf(vCache), scale: rowOf(vScale) });
      } else {
        rowOf(kCache).write(turned(k, kWeights));
        rowOf(vCache).writeBytes(v.select(0, token).readBytes());
      }
    }
  },
});
