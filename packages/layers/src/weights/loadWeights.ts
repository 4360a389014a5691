import { type Device, type DType, type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectArguments,
  expectKeys,
  itemBytes,
  oneOf,
  product,
  roundUp,
  SCALE_BLOCK,
  show,
} from "@warpfuse/core/kit";
import { quantizeFp8Weight } from "@warpfuse/float-gemm";
import { quantizeInt8 } from "@warpfuse/int8-gemm-bias";
import { concat } from "../concat.ts";
import { columnsOf, fp8BlockFor, rowsOf, runsOf, type Weights } from "../linearWeights.ts";
import { Projection } from "../Projection.ts";
import type { WeightQuantization } from "../products.ts";
import { storedWeights } from "../storedWeights.ts";
import { beside, type StoredFormats, storedFormats } from "./storedFormats.ts";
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
  /** The format of the projections. A quantised source loads as it is stored, and this must agree. Default: BF16. */
  readonly quantize?: WeightQuantization;
  /** Whether INT8 layers use ConvRot, in the largest group of 256, 64 and 16 that divides their width. Default: true. */
  readonly rotate?: boolean;
  /** With `quantize: "fp8"`: scales for 128 x 128 blocks where 128 divides the width, or for rows, which is faster. Default: `"blocks"`. */
  readonly fp8Scales?: "blocks" | "rows";
  /** Told after each tensor how many of the source's bytes have been read, of how many. */
  readonly onProgress?: (done: number, total: number) => void;
  readonly signal?: AbortSignal;
}

type Float = Tensor<FloatDType>;
type Read = (rule: Pick<TensorRule, "name">) => Promise<Float>;

/** Neighbouring layers of a projection that become one matrix. */
interface Run {
  readonly format: "float" | "int8" | "fp8 rows" | "fp8 blocks";
  readonly weights: readonly TensorRule[];
  readonly biases: readonly TensorRule[];
  readonly shape: readonly [outputs: number, inputs: number];
}

function runsIn(
  { weights, biases, floatInFp8 }: ProjectionRule,
  { quantize, fp8Scales }: Partial<LoadWeightsOptions>,
): Run[] {
  const [, inputs] = weights[0].keptShape;
  function formatOf(weight: TensorRule): Run["format"] {
    if (quantize !== "fp8") return quantize ?? "float";
    if (floatInFp8.includes(weight)) return "float";
    return fp8Scales !== "rows" && fp8BlockFor(inputs) ? "fp8 blocks" : "fp8 rows";
  }
  // Nothing can follow a partial block, whose scale it would have to share.
  const joins = (upper: TensorRule, lower: TensorRule): boolean =>
    formatOf(upper) === formatOf(lower) && (formatOf(upper) !== "fp8 blocks" || upper.keptShape[0] % SCALE_BLOCK === 0);
  return runsOf(weights, joins).map((run) => ({
    format: formatOf(run[0]),
    weights: run,
    biases: biases.filter((_, i) => run.includes(weights[i])),
    shape: [run.reduce((sum, { keptShape }) => sum + keptShape[0], 0), inputs],
  }));
}

function scaleShapeOf({ format, shape }: Run): number[] {
  return format === "fp8 blocks" ? shape.map((it) => ceilDiv(it, SCALE_BLOCK)) : [shape[0]];
}

/** About what the table takes on a device once it is loaded. `stored` is what `checkWeights` gave. */
export function loadedBytes(table: WeightTable, quantize?: WeightQuantization, stored?: StoredFormats): number {
  expectArguments("loadedBytes", arguments, 3);
  const bytesOf = (run: Run): number =>
    run.format === "float" ? 2 * product(run.shape) : product(run.shape) + 4 * product(scaleShapeOf(run));
  const asStored = ({ name, keptShape }: TensorRule): number => (stored?.has(name) ? 1 : 2) * product(keptShape);
  return rulesOf(table)
    .flatMap((rule) => {
      if (rule instanceof TensorRule) return asStored(rule);
      return stored?.size ? rule.weights.map(asStored) : runsIn(rule, { quantize }).map(bytesOf);
    })
    .reduce((sum, bytes) => sum + bytes, 0);
}

/** Use it in a scope. */
function keptOf(whole: Float, { share }: TensorRule): Float {
  if (!share) return whole;
  const parts = share.stretches.map((it) => whole.narrow(share.dim, ...it));
  return concat(parts, share.dim);
}

function keptParts(whole: Weights, { share }: TensorRule): Weights[] {
  return share?.stretches.map((it) => (share.dim === 0 ? rowsOf : columnsOf)(whole, it)) ?? [whole];
}

async function loadTensor(rule: TensorRule, read: Read): Promise<Float> {
  using stored = await read(rule);
  return scope(() => {
    const kept = keptOf(stored, rule);
    return rule.shape.length === 2 && kept.dtype !== "bfloat16" ? kept.cast("bfloat16") : kept.contiguous();
  });
}

/** Unwritten tensors for a run. Rows of codes are aligned, so that the product needs no copy of them. */
function roomFor(run: Run, { device, rotate: mayRotate = true }: LoadWeightsOptions): Weights {
  const [outputs, inputs] = run.shape;
  const bias = run.biases.length > 0 ? device.empty([outputs], "float32") : undefined;
  if (run.format === "float") return { weight: device.empty(run.shape, "bfloat16"), bias };
  const dtype = run.format === "int8" ? "int8" : "float8_e4m3fn";
  const weight = device.empty([outputs, roundUp(inputs, 16)], dtype).narrow(1, 0, inputs);
  const weightScale = device.empty(scaleShapeOf(run), "float32");
  if (run.format !== "int8") return { weight, weightScale, bias };
  const rotate = mayRotate ? [256, 64, 16].find((group) => inputs % group === 0) : undefined;
  return { weight, weightScale, bias, weightFormat: "int8", rotate };
}

/** Writes float weights to their rows of a run, in its format. Use it in a scope. */
function place(x: Float, { weight, weightScale, rotate }: Weights, format: Run["format"]): void {
  if (!weightScale) weight.copyFrom(x);
  else if (format === "int8") {
    quantizeInt8({ x }, { rotate, out: { data: weight as Tensor<"int8">, scale: weightScale as Tensor<"float32"> } });
  } else {
    const codes = quantizeFp8Weight(x, { block: format === "fp8 blocks" ? SCALE_BLOCK : undefined });
    weight.copyFrom(codes.weight);
    weightScale.copyFrom(codes.weightScale);
  }
}

async function fill(room: Weights, { format, weights, biases }: Run, read: Read): Promise<void> {
  let first = 0;
  for (const [i, rule] of weights.entries()) {
    using bias = biases[i] && (await read(biases[i]));
    using weight = await read(rule);
    scope(() => {
      const rows = rowsOf(room, [first, rule.keptShape[0]]);
      const keptBiases = keptParts({ weight, bias }, rule).flatMap((it) => it.bias ?? []);
      if (keptBiases.length > 0) rows.bias?.copyFrom(concat(keptBiases, 0));
      else rows.bias?.fill(0);
      place(keptOf(weight, rule), rows, format);
    });
    first += rule.keptShape[0];
  }
}

async function loadProjection(rule: ProjectionRule, read: Read, options: LoadWeightsOptions): Promise<Projection> {
  const runs = runsIn(rule, options);
  const rooms = scope(() => runs.map((run) => roomFor(run, options)));
  try {
    for (const [i, run] of runs.entries()) await fill(rooms[i], run, read);
    return new Projection(rooms);
  } finally {
    for (const { weight, weightScale, bias } of rooms) for (const it of [weight, weightScale, bias]) it?.dispose();
  }
}

/** A projection of a quantised checkpoint. Each of its layers keeps the format that it was stored in. */
async function loadAsStored({ weights, biases }: ProjectionRule, read: Read, formats: StoredFormats) {
  const held: Tensor[] = [];
  const hold = async (name: string): Promise<Float> => held[held.push(await read({ name })) - 1] as Float;
  try {
    const parts: (() => Weights)[] = [];
    for (const [i, { name }] of weights.entries()) {
      const [format, weight, bias] = [formats.get(name), await hold(name), biases[i] && (await hold(biases[i].name))];
      const scale = format?.scale === undefined ? undefined : await hold(beside(name, format.scale));
      parts.push(() => ({
        ...(format ? storedWeights(weight, scale, format) : { weight: weight.cast("bfloat16") }),
        ...{ bias, name },
      }));
    }
    const isCut = weights.some(({ share }) => share);
    return scope(
      () =>
        new Projection(
          parts.flatMap((it, i) => keptParts(it(), weights[i])),
          {},
          isCut,
        ),
    );
  } finally {
    for (const tensor of held) tensor.dispose();
  }
}

/** Rounding twice would add a second error, so codes are never quantised again. */
function refuseRequantizing(formats: StoredFormats, { quantize, rotate }: LoadWeightsOptions): void {
  for (const [name, { weightFormat }] of formats) {
    if ((quantize ?? weightFormat) === weightFormat && rotate === undefined) continue;
    const option = rotate === undefined ? `quantize: ${show(quantize)}` : "rotate";
    const problem = `${show(name)} is already ${weightFormat.toUpperCase()}`;
    throw new WarpfuseError("ERR_ARGUMENT", `${problem}; leave out ${option}, or load the float model`);
  }
}

/**
 * Loads a table that `checkWeights` has passed, in its order. Each tensor, or its share, goes straight into its place, so the device
 * holds at most one besides the result, or one projection of a quantised source. A failure frees everything.
 */
export async function loadWeights<Table extends WeightTable>(
  table: Table,
  source: WeightSource,
  options: LoadWeightsOptions,
): Promise<{ readonly weights: Loaded<Table> } & Disposable> {
  expectArguments("loadWeights", arguments, 3);
  expectKeys("options", options as unknown, ["device", "quantize", "rotate", "fp8Scales", "onProgress", "signal"]);
  oneOf("blocks", "rows")(options.fp8Scales, "fp8Scales");
  const { device, onProgress, signal } = options;
  const formats = await storedFormats(table, source);
  refuseRequantizing(formats, options);
  function storedBytes(name: string): number {
    const { shape = [], dtype = "bfloat16" } = source.headers.get(name) ?? {};
    return product(shape) * itemBytes(dtype as DType);
  }
  const scales = [...formats].flatMap(([name, { scale }]) => (scale === undefined ? [] : beside(name, scale)));
  const total = [...tensorsOf(table).map(({ name }) => name), ...scales].reduce((sum, it) => sum + storedBytes(it), 0);
  let done = 0;
  const read: Read = async (rule) => {
    signal?.throwIfAborted();
    using tensor = await source.read(rule.name, device);
    done += storedBytes(rule.name);
    onProgress?.(done, total);
    return (tensor.dtype === "float64" ? tensor.cast("float32") : tensor.contiguous()) as Float;
  };

  const loaded = new Map<WeightRule, Disposable>();
  const dispose = (): void => {
    for (const it of loaded.values()) it[Symbol.dispose]();
  };
  try {
    for (const rule of rulesOf(table)) {
      if (rule instanceof TensorRule) loaded.set(rule, await loadTensor(rule, read));
      else if (formats.size > 0) loaded.set(rule, await loadAsStored(rule, read, formats));
      else loaded.set(rule, await loadProjection(rule, read, options));
    }
  } catch (error) {
    dispose();
    throw error;
  }
  return { weights: mapRules(table, (rule) => loaded.get(rule)) as Loaded<Table>, [Symbol.dispose]: dispose };
}
