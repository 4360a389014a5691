import type { CommonOptions, Knobs, OpMembers, Results, Tensor } from "@warpfuse/core";
import {
  expectDims,
  expectKvCaches,
  finiteNumber,
  type InputRules,
  type Inputs,
  type OptionRules,
  shapeError,
  type TensorSpec,
  unexpected,
} from "@warpfuse/core/kit";

export type AttentionDType = "bfloat16" | "float16";
type Indices = Tensor<"int32" | "int64">;

export interface PagedAttentionInputs<D extends AttentionDType = AttentionDType> {
  /** `[T, Hq, D]`, packed by `cuSeqlensQ`. D is 64, 128 or 256. Query head h reads head `floor(h / (Hq / Hkv))`. */
  readonly q: Tensor<D>;
  /** `[pages, pageSize, Hkv, D]`. The page size is a power of two from 16. */
  readonly kCache: Tensor<D | "float8_e4m3fn">;
  readonly vCache: Tensor<D | "float8_e4m3fn">;
  /** `[pages, pageSize, Hkv]`, with FP8 caches. A key is its codes times its scale, rounded to the dtype of `q`. */
  readonly kScale?: Tensor<"float32"> | undefined;
  /** The same for the values. */
  readonly vScale?: Tensor<"float32"> | undefined;
  /** `[B, most pages]`: each sequence's pages, in order. */
  readonly pageTable: Indices;
  /** `[B]`: each sequence's keys, those of its new tokens included. */
  readonly seqlensKv: Indices;
  /** `[B + 1]`: the bounds of the sequences in `q`, in tokens. */
  readonly cuSeqlensQ: Indices;
}

export interface PagedAttentionResults<D extends AttentionDType = AttentionDType> {
  /** The shape of `q`. */
  readonly out: Tensor<D>;
  /** `[Hq, T]`: the natural log of each row's sum of exponentials. */
  readonly lse: Tensor<"float32">;
}

export interface PagedAttentionOptions<D extends AttentionDType = AttentionDType>
  extends CommonOptions<Partial<PagedAttentionResults<D>>, typeof knobs> {
  /** At least 0. Default: `D ** -0.5`. */
  readonly scale?: number;
}

export interface PagedAttention extends OpMembers<PagedAttentionInputs, PagedAttentionOptions> {
  <D extends AttentionDType>(
    inputs: PagedAttentionInputs<D>,
    options?: PagedAttentionOptions<D>,
  ): Results<PagedAttentionResults<D>>;
}

export interface Options {
  readonly scale: number | undefined;
}

/** The smallest page, and the keys that the Hopper kernel fetches at a time. */
export const RUN_KEYS = 16;

const HEAD_SIZES = [64, 128, 256];

/** The kernels count rows and keys in 32 bits, with room to round up. */
const MOST_COUNT = 2 ** 30;

const ACTIVATION = { dtypes: ["bfloat16", "float16"] } as const;
const CACHE = { dtypes: ["bfloat16", "float16", "float8_e4m3fn"] } as const;
const SCALE = { dtypes: ["float32"], optional: true } as const;
const INDEX = { dtypes: ["int32", "int64"] } as const;

export const rules = {
  q: ACTIVATION,
  kCache: CACHE,
  vCache: CACHE,
  kScale: SCALE,
  vScale: SCALE,
  pageTable: INDEX,
  seqlensKv: INDEX,
  cuSeqlensQ: INDEX,
} as const satisfies InputRules;

export const options: OptionRules<Options> = {
  scale(value, name) {
    const scale = finiteNumber(undefined)(value, name);
    if (scale === undefined || scale >= 0) return scale;
    throw unexpected(name, "at least 0", scale);
  },
};

export const knobs = {
  program: {
    description:
      "Whether keys are split over the card, row tiles are dealt out whole, or each sequence gets its own way",
    values: ["few-rows", "many-rows", "mixed"],
  },
  cluster: { description: "With many rows, the blocks that share one fetch of K and V", values: [1, 2] },
  early: {
    description: "With few rows, the key tiles that a block prefetches while the previous kernel runs",
    values: [0, 1, 2, 4],
  },
} as const satisfies Knobs;

export function check(inputs: Inputs<typeof rules, TensorSpec>): Record<string, TensorSpec> {
  const { q, kCache, pageTable, seqlensKv, cuSeqlensQ } = inputs;
  expectDims("q", q, ["T", "Hq", "D"]);
  const [tokens, heads, size] = q.shape;
  if (!HEAD_SIZES.includes(size)) throw shapeError(`the head size must be 64, 128 or 256, but q's is ${size}`);
  expectDims("kCache", kCache, ["pages", "pageSize", "Hkv", size]);
  expectKvCaches(inputs);
  const [pages, pageSize, keyHeads] = kCache.shape;
  if (pageSize < RUN_KEYS || !Number.isInteger(Math.log2(pageSize))) {
    throw shapeError(`the page size must be a power of two from ${RUN_KEYS}, but kCache's is ${pageSize}`);
  }
  if (pages === 0) throw shapeError("kCache must have at least one page");
  if (heads % keyHeads !== 0) throw shapeError(`q has ${heads} heads, which is no multiple of kCache's ${keyHeads}`);
  expectDims("pageTable", pageTable, ["B", "most pages"]);
  const [batch, mostPages] = pageTable.shape;
  expectDims("seqlensKv", seqlensKv, [batch]);
  expectDims("cuSeqlensQ", cuSeqlensQ, [batch + 1]);
  if (batch === 0 && tokens > 0) throw shapeError(`q has ${tokens} tokens, but pageTable has no sequence`);
  if (tokens * heads > MOST_COUNT || mostPages * pageSize > MOST_COUNT) {
    throw shapeError("T * Hq, and the keys that a row of pageTable covers, must each be at most 2^30");
  }
  return { out: { dtype: q.dtype, shape: q.shape }, lse: { dtype: "float32", shape: [heads, tokens] } };
}
