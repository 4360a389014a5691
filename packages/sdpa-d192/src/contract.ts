import type { CommonOptions, FloatDType, Knobs, OpMembers, Results, Tensor } from "@warpfuse/core";
import { expectInteger, expectKeys, type InputRules, type OptionRules, oneOf, unexpected } from "@warpfuse/core/kit";

export type SdpaDType = "bfloat16" | "float16" | "float8_e4m3fn";
type Lengths = Tensor<"int32" | "int64">;
type Scale = Tensor<"float32" | "float8_e8m0fnu">;

export interface SdpaInputs<D extends SdpaDType = SdpaDType> {
  /** `[B, Sq, Hq, D]`, or packed `[T, Hq, D]`. D is 192 or 128. */
  readonly q: Tensor<D>;
  /** `[B, Skv, Hkv, D]`; 128 wide beside `kRope`. Query head h reads head `floor(h / (Hq / Hkv))`. */
  readonly k: Tensor<D>;
  /** `[B, Skv, Hkv, 128]` */
  readonly v: Tensor<D>;
  /** `[B, Skv, 1, 64]`: the key's last columns, shared by all heads. */
  readonly kRope?: Tensor<D>;
  /** `[Hq]`: one unscaled logit with no value. */
  readonly sinks?: Tensor<"float32">;
  /** `[B]`: run-time lengths. */
  readonly seqlensQ?: Lengths;
  readonly seqlensKv?: Lengths;
  /** `[B + 1]`: the bounds of packed sequences, in tokens. */
  readonly cuSeqlensQ?: Lengths;
  /** Default: `cuSeqlensQ`. */
  readonly cuSeqlensKv?: Lengths;
  /** For FP8: one FP32 value, or MXFP8's `[B, Sq, Hq, D / 32]`. */
  readonly qScale?: Scale;
  readonly kScale?: Scale;
  /** MXFP8's is `[B, ceil(Skv / 32), Hkv, 128]`. */
  readonly vScale?: Scale;
}

export interface Attention<D extends FloatDType> {
  /** The shape of `q`, 128 wide. */
  readonly out: Tensor<D>;
  /** `[B, Hq, Sq]`, or packed `[Hq, T]`: the natural log of each row's sum of exponentials. */
  readonly lse: Tensor<"float32">;
}

type Output<D extends SdpaDType> = Attention<D extends "float16" ? "float16" : "bfloat16">;

/** How far before and after its own position a query sees; both inclusive. */
export interface Window {
  readonly left?: number;
  readonly right?: number;
}

export interface SdpaOptions<D extends SdpaDType = SdpaDType> extends CommonOptions<Partial<Output<D>>, typeof knobs> {
  readonly causal?: boolean;
  readonly window?: Window;
  /** Whether the first or the last query and key are aligned. A mask needs it wherever their lengths can differ. */
  readonly align?: "top-left" | "bottom-right";
  /** Default: `D ** -0.5`. */
  readonly scale?: number;
}

export interface Sdpa extends OpMembers<SdpaInputs, SdpaOptions> {
  <D extends SdpaDType>(inputs: SdpaInputs<D>, options?: SdpaOptions<D>): Results<Output<D>>;
}

export interface Options {
  readonly causal: boolean;
  readonly window: Window;
  readonly align: SdpaOptions["align"];
  readonly scale: number | undefined;
}

export const VALUE_SIZE = 128;

const DTYPES = ["bfloat16", "float16", "float8_e4m3fn"] as const;
const LENGTHS = { dtypes: ["int32", "int64"], optional: true } as const;
const SCALE = { dtypes: ["float32", "float8_e8m0fnu"], optional: true } as const;

export const rules = {
  q: { dtypes: DTYPES },
  k: { dtypes: DTYPES },
  v: { dtypes: DTYPES },
  kRope: { dtypes: DTYPES, optional: true },
  sinks: { dtypes: ["float32"], optional: true },
  seqlensQ: LENGTHS,
  seqlensKv: LENGTHS,
  cuSeqlensQ: LENGTHS,
  cuSeqlensKv: LENGTHS,
  qScale: SCALE,
  kScale: SCALE,
  vScale: SCALE,
} as const satisfies InputRules;

export const options: OptionRules<Options> = {
  causal: oneOf(false, true),
  align: oneOf(undefined, "top-left", "bottom-right"),
  window(value = {}, name) {
    expectKeys(name, value, ["left", "right"]);
    const [left, right] = ["left", "right"].map((side) =>
      value[side] === undefined ? undefined : expectInteger(`${name}.${side}`, value[side], 0),
    );
    return { left, right };
  },
  scale(value, name) {
    if (value === undefined || (typeof value === "number" && value > 0 && Number.isFinite(Math.fround(2 * value))))
      return value;
    throw unexpected(name, "positive and finite", value);
  },
};

export const knobs = {
  scheduler: {
    description: "The order of row tiles; every one gives the same bits",
    values: ["natural", "lpt", "lpt-l2"],
  },
  cluster: {
    description: "Blocks that share one fetch of K and V; 2 needs Hopper and no lengths, and under a mask no splits",
    values: [1, 2],
  },
  splits: {
    description: "Blocks that share a row tile's keys. It changes low bits",
    values: Array.from({ length: 128 }, (_, i) => i + 1),
  },
} as const satisfies Knobs;

/** How far a query sees on each side; infinite where there is no bound. */
export function reachOf({ causal, window }: Options): Required<Window> {
  return { left: window.left ?? Infinity, right: causal ? 0 : (window.right ?? Infinity) };
}

export function isMasked(options: Options): boolean {
  return Object.values(reachOf(options)).some(Number.isFinite);
}
