import type { DType, FloatDType, Tensor } from "@warpfuse/core";
import type { HalfDType, OutputFormat } from "@warpfuse/ops";
import type { Storage } from "#checkpoint-kit";
import type { Range } from "./Range.ts";

type Float = Tensor<FloatDType>;

/** A linear layer's tensors, as a caller of `LinearLayer` gives them. */
export interface Weights {
  /** `[N, K]`: floats, or FP8, INT8 or packed INT4 codes. */
  readonly weight: Tensor;
  /** For codes: `[N]`, `[N, 1]` or one value. For FP8 also `[ceil(N / 128), K / 128]`. */
  readonly weightScale?: Float;
  readonly bias?: Float;
  /** For integer codes. Default: `"int8"`. */
  readonly weightFormat?: "int8" | "int4";
  /** The ConvRot group that integer codes were rotated by, if any. */
  readonly rotate?: number;
  /** Whether FP8 codes meet 16-bit activations, which are then not quantised. */
  readonly weightOnly?: boolean;
}

/** A GEMM's input: floats, or codes in the GEMM's `inputFormat` with their scales. */
export interface Activations {
  readonly data: Tensor;
  readonly scale?: Tensor<"float32">;
  /** Beside codes: the same values as floats, for a format with `keepFloat`. */
  readonly float?: Tensor<HalfDType>;
}

/** What a GEMM does to its sums: `activation`, or `residual + gate * y`. */
export interface Epilogue {
  readonly activation?: "swiglu" | "gelu";
  readonly gate?: Float;
  readonly residual?: Float;
}

/** What a LoRA adds to a layer: `up @ down` to its weight, and `bias` to its bias. */
export interface LowRank {
  /** `[N, rank]`, in the activations' dtype. */
  readonly up: Tensor<HalfDType>;
  /** `[rank, K]`, likewise. */
  readonly down: Tensor<HalfDType>;
  readonly bias?: Float | undefined;
}

/** One matrix, bound to the kernel for its format. Call its methods in a scope. */
export interface Gemm {
  /** The activations that it wants. It takes floats too, and then spends a launch on quantising them. */
  readonly inputFormat: OutputFormat;
  /** Whether the epilogue can give `silu(gate) * up` of the outputs' halves. */
  readonly hasSwiglu: boolean;
  readonly hasGelu: boolean;
  /** Present where it is no more than `x @ plainWeight.T`, which another kernel may then do on its way. */
  readonly plainWeight?: Tensor<HalfDType>;
  multiply(x: Activations, out: Float, epilogue: Epilogue): void;
  /** Present where the epilogue can also quantise the SwiGLU to FP8 in blocks. */
  swigluFp8?(x: Activations): Activations;
  /** A copy of the matrix with `up @ down` in its weight. Present where the format is fine enough to hold that. */
  merged?(update: LowRank): Matrix;
}

/** How one tensor covers a matrix `[N, K]`. Sizes, slices and stacks all follow from this. */
export interface TensorLayout {
  readonly dtype: DType;
  /** The rows and columns that one entry stands for: `[1, 2]` for bytes of two codes. `[1]` is a vector over the rows. */
  readonly covers: readonly [rows: number, columns?: number];
  /** Whether rows are padded to 16 bytes, so that the kernel needs no copy of them. */
  readonly isAligned?: boolean;
}

/** A format with its settings, such as a group size. Matrices stack only if their settings are deeply equal. */
export interface Encoding<Settings = object> {
  readonly format: WeightFormat;
  readonly settings: Settings;
}

/** One linear layer's weights. It owns none of its tensors. */
export interface Matrix<Settings = object, Tensors = Readonly<Record<string, Tensor>>> extends Encoding<Settings> {
  /** `[outputs, inputs]` */
  readonly shape: readonly number[];
  /** As the format's `layouts` describe them. */
  readonly tensors: Tensors;
  readonly bias?: Float;
  /** The columns that the input has, if not all. The others meet zeros. */
  readonly window?: Range;
  /** For messages. */
  readonly name?: string;
}

/** The options that a format may heed when it quantises floats. */
export interface Preferences {
  /** The ConvRot groups to try, the best first. */
  readonly rotateGroups: readonly number[];
  readonly fp8Scales?: "blocks" | "rows";
}

/** How floats become a format. */
export interface Quantizer<Settings, Tensors, Name> {
  /** The value of `quantize` that asks for it. */
  readonly name: Name;
  /** Whether the layers that a rule lists in `floatInFp8` stay float. */
  readonly sparesSensitiveLayers: boolean;
  /** Nothing for a width that the format cannot hold. Such a layer stays float. */
  settingsFor(inputs: number, preferences: Preferences): Settings | undefined;
  /** Fills `target` from floats of its shape. */
  write(floats: Float, target: Matrix<Settings, Tensors>): void;
}

/** All that sets one format of weights apart. Its methods are called in a scope. */
export interface WeightFormat<Settings = object, Tensors = Readonly<Record<string, Tensor>>, Name = string> {
  /** The `weightFormat` that `storage` reports. */
  readonly tag: string;
  /** Recognises the format in a checkpoint, and finds each layer's settings. */
  readonly storage: Storage;
  layouts(settings: Settings): Readonly<Record<keyof Tensors, TensorLayout>>;
  /** How many inputs are rotated or permuted together, so that no slice may part them. Default: 1. */
  inputGroup?(settings: Settings): number | undefined;
  /** Whether `gemm` heeds a `window`. A rank whose columns end inside an input group then keeps that group whole. */
  readonly takesWindow?: boolean;
  /** The `quantize` that takes about as much memory, and no more. Default: its quantizer's. */
  readonly sizedAs?: string;
  /** Brings the tensors that `storage` named into `layouts`. Without it, they are stored so. */
  fromStored?(stored: Matrix<Settings>): Tensors;
  /** Takes a caller's weights, if they are of this format. */
  fromGiven?(weights: Weights): Pick<Matrix<Settings, Tensors>, "settings" | "shape" | "tensors"> | undefined;
  /** For a format that `moeExperts` multiplies: what each tensor's name there has after `gateUp` or `down`. */
  expertRoles?(settings: Settings): Readonly<Record<string, "" | "Scale" | "Zeros" | "RowScale">> | undefined;
  readonly quantizer?: Quantizer<Settings, Tensors, Name>;
  /**
   * Runs once, after all slicing and stacking, so a kernel's own packing belongs here. `keep` gives a handle that lives
   * as long as the layer. The bias is such a handle already, in FP32.
   */
  gemm(matrix: Matrix<Settings, Tensors>, keep: <T extends Tensor>(tensor: T) => T): Gemm;
}
