import { type Device, type DType, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { expectArguments, itemBytes, product, roundUp } from "@warpfuse/core/kit";
import { quantizeInt8 } from "@warpfuse/int8-gemm-bias";
import { Projection } from "../Projection.ts";
import type { WeightSource } from "./WeightSource.ts";
import {
  type Loaded,
  mapRules,
  type ProjectionRule,
  rulesOf,
  TensorRule,
  tensorsOf,
  type WeightRule,
  type WeightTable,
} from "./WeightTable.ts";

export interface LoadWeightsOptions {
  readonly device: Device;
  /** The format of the projections. Default: BF16. */
  readonly quantize?: "int8";
  /** Whether INT8 layers use ConvRot, in the largest group of 256, 64 and 16 that divides their width. Default: true. */
  readonly rotate?: boolean;
  /** Told after each tensor how many of the source's bytes have been read, of how many. */
  readonly onProgress?: (done: number, total: number) => void;
  readonly signal?: AbortSignal;
}

type Float = Tensor<FloatDType>;
type Read = (rule: TensorRule) => Promise<Float>;

/** About what the table takes on a device once it is loaded. */
export function loadedBytes(table: WeightTable, quantize?: "int8"): number {
  expectArguments("loadedBytes", arguments, 2);
  const bytesOf = (rule: WeightRule): number =>
    rule instanceof TensorRule
      ? 2 * product(rule.shape)
      : rule.outputs * (quantize ? rule.inputs + 4 : 2 * rule.inputs);
  return rulesOf(table).reduce((sum, rule) => sum + bytesOf(rule), 0);
}

async function loadTensor(rule: TensorRule, read: Read): Promise<Float> {
  using stored = await read(rule);
  return rule.shape.length === 2 && stored.dtype !== "bfloat16" ? stored.cast("bfloat16") : stored.contiguous();
}

/** Hands each part in turn to `place`, with a function that cuts the part's rows from a fused tensor. */
async function stack(
  parts: readonly TensorRule[],
  read: Read,
  place: (part: Float, rowsOf: <T extends Tensor>(whole: T) => T) => unknown,
): Promise<void> {
  let first = 0;
  for (const rule of parts) {
    using part = await read(rule);
    scope(() => void place(part, (whole) => whole.narrow(0, first, rule.shape[0]) as typeof whole));
    first += rule.shape[0];
  }
}

async function loadProjection(rule: ProjectionRule, read: Read, options: LoadWeightsOptions): Promise<Projection> {
  const [{ inputs, outputs }, { device }] = [rule, options];
  using bias = rule.biases.length > 0 ? device.empty([outputs], "float32") : undefined;
  if (bias) await stack(rule.biases, read, (part, rowsOf) => rowsOf(bias).copyFrom(part));
  if (!options.quantize) {
    using weight = device.empty([outputs, inputs], "bfloat16");
    await stack(rule.weights, read, (part, rowsOf) => rowsOf(weight).copyFrom(part));
    return new Projection([{ weight, bias }]);
  }
  const rotate = options.rotate === false ? undefined : [256, 64, 16].find((group) => inputs % group === 0);
  using weight = scope(() => device.empty([outputs, roundUp(inputs, 16)], "int8").narrow(1, 0, inputs));
  using weightScale = device.empty([outputs], "float32");
  await stack(rule.weights, read, (x, rowsOf) =>
    quantizeInt8({ x }, { rotate, out: { data: rowsOf(weight), scale: rowsOf(weightScale) } }),
  );
  return new Projection([{ weight, weightScale, bias, weightFormat: "int8", rotate }]);
}

/**
 * Loads a table that `checkWeights` has passed, in its order. Each tensor goes straight into its place, so the device
 * holds at most one besides the result. A failure frees everything.
 */
export async function loadWeights<Table extends WeightTable>(
  table: Table,
  source: WeightSource,
  options: LoadWeightsOptions,
): Promise<{ readonly weights: Loaded<Table> } & Disposable> {
  expectArguments("loadWeights", arguments, 3);
  const { device, onProgress, signal } = options;
  const storedBytes = ({ name, shape }: TensorRule): number =>
    product(shape) * itemBytes((source.headers.get(name)?.dtype ?? "bfloat16") as DType);
  const total = tensorsOf(table).reduce((sum, rule) => sum + storedBytes(rule), 0);
  let done = 0;
  const read: Read = async (rule) => {
    signal?.throwIfAborted();
    using tensor = await source.read(rule.name, device);
    done += storedBytes(rule);
    onProgress?.(done, total);
    return (tensor.dtype === "float64" ? tensor.cast("float32") : tensor.contiguous()) as Float;
  };

  const loaded = new Map<WeightRule, Disposable>();
  const dispose = (): void => {
    for (const it of loaded.values()) it[Symbol.dispose]();
  };
  try {
    for (const rule of rulesOf(table)) {
      loaded.set(
        rule,
        await (rule instanceof TensorRule ? loadTensor(rule, read) : loadProjection(rule, read, options)),
      );
    }
  } catch (error) {
    dispose();
    throw error;
  }
  return { weights: mapRules(table, (rule) => loaded.get(rule)) as Loaded<Table>, [Symbol.dispose]: dispose };
}
