/** The formats that the CPU multiplies. Each is widened by the function of its name in assembly/widen.ts. */
export const CODE_FORMATS = {
  float32: { bits: 32, isInteger: false },
  bfloat16: { bits: 16, isInteger: false },
  float16: { bits: 16, isInteger: false },
  float8_e4m3fn: { bits: 8, isInteger: false },
  int8: { bits: 8, isInteger: true },
  int4: { bits: 4, isInteger: true },
  /** w4a16-gemm's codes, in rows of a multiple of 32. They widen to floats. An INT4 code stands for itself less 8. */
  packedInt4: { bits: 4, isInteger: false },
  packedE2m1: { bits: 4, isInteger: false },
} as const;

export type CodeFormat = keyof typeof CODE_FORMATS;

/** One factor for each block of `height` rows and `width` values. */
export interface BlockScales {
  /** `[ceil(rows / height), ceil(depth / width)]` */
  readonly values: Float64Array;
  /** Of the same shape: what is subtracted from a block before it is scaled. */
  readonly zeros?: Float64Array | undefined;
  readonly height: number;
  /** A multiple of 4, as the depth is. A row's last block may be short. */
  readonly width: number;
}

/** `[rows, depth]` codes in row-major order, with no gaps. A row is a whole number of bytes. */
export interface CodedMatrix {
  readonly format: CodeFormat;
  readonly bytes: Uint8Array;
  readonly rows: number;
  readonly depth: number;
  /** Only for floats. */
  readonly scales?: BlockScales | undefined;
}

/** `a @ weight.T` of two matrices of floats or two of integers: `plainGemm` for a reference, or `simdGemm`. */
export type HostGemm = (a: CodedMatrix, weight: CodedMatrix) => Float32Array | Float64Array;
