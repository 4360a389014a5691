// Holds a model that quantises its activations to FP8 to an oracle: the same model with 16-bit activations.
//
// Two models that each round for themselves soon have nothing in common: a difference in the last bit of a sum moves a
// code by a tenth of its value, and a few layers later they are as far apart as either is from floats. So the oracle
// takes the model's own codes at every linear layer, and goes on from the model's own result. Each comparison then
// spans a few roundings, whatever the depth of the model and the order of its sums, and is made for every row.
import { type FloatDType, scope, Tensor } from "@warpfuse/core";
import { retain } from "@warpfuse/core/kit";
import { quantizeFp8 } from "@warpfuse/float-gemm";
import { geluCat } from "@warpfuse/gelu-cat";
import { type HalfDType, type OutputFormat, swiglu } from "@warpfuse/ops";
import { type Activations, type ForwardOptions, LinearLayer, split } from "../dist/index.js";

/**
 * Rounding to BF16 costs a row about 2^-9. The oracle rounds the decoded input, its weights and its result, the model
 * its result, and Hopper's FP8 sums lose as much once more. In quadrature that is 2^-9 * sqrt(5); nearly twice is
 * allowed.
 */
const RESULT_ERROR = 2 ** -7;

/**
 * An input's floats differ by the roundings of gate, up and their product, at most 2^-8 each, and silu's slope takes a
 * fourth such share. Codes may be that much further from the oracle's floats than the nearest codes are.
 */
const INPUT_ERROR = 2 ** -6;

const LARGEST_CODE = 448;

type Float = Tensor<FloatDType>;
type Input = Float | Activations;
type Forward = (layer: LinearLayer, x: Activations, options: ForwardOptions<FloatDType>) => Float;

/** One call of a linear layer in the model. */
interface Step {
  readonly format: OutputFormat;
  /** The input as floats, if it came so, and as the codes that the layer multiplied, if it did. */
  readonly floats: Float | undefined;
  readonly codes: Activations | undefined;
  readonly result: Float;
}

/** The same call in the oracle: its own input, and its results for the model's codes and for the model's floats. */
interface OracleStep {
  readonly input: Float;
  readonly results: readonly Float[];
}

const METHODS = LinearLayer.prototype;
const { forward: plainForward, swiglu: plainSwiglu, gelu: plainGelu } = METHODS;
const activationsOf = (x: Input): Activations => (x instanceof Tensor ? { data: x } : x);

/**
 * Runs `run` with every call of a linear layer going through `forward`. An activation is preceded by a plain call, and
 * is then computed by the layer's own kernels, or if `isOracle` from the result of that call.
 */
function intercepted(run: () => unknown, isOracle: boolean, forward: Forward): void {
  const restore = (): unknown =>
    Object.assign(METHODS, { forward: plainForward, swiglu: plainSwiglu, gelu: plainGelu });
  function plainly<T>(action: () => T): T {
    restore();
    const result = action();
    Object.assign(METHODS, hooks);
    return result;
  }
  const hooks = {
    forward(this: LinearLayer, x: Input, options = {}): Float {
      return forward(this, activationsOf(x), options);
    },
    swiglu(this: LinearLayer, x: Input, next?: OutputFormat): Activations {
      const both = forward(this, activationsOf(x), {}) as Tensor<HalfDType>;
      const [gate, up] = split(both, -1, [this.outputs / 2, this.outputs / 2]);
      return isOracle ? swiglu({ gate, up }) : plainly(() => plainSwiglu.call(this, x, next));
    },
    gelu(this: LinearLayer, x: Input, rows: Tensor<HalfDType>, next?: OutputFormat): Activations {
      const mlp = forward(this, activationsOf(x), { outDtype: rows.dtype }) as Tensor<HalfDType>;
      if (!isOracle) return plainly(() => plainGelu.call(this, x, rows, next));
      return { data: geluCat({ attention: rows.narrow(1, 0, rows.shape[1] - this.outputs), mlp }, { out: rows }) };
    },
  };
  Object.assign(METHODS, hooks);
  try {
    scope(() => void run());
  } finally {
    restore();
  }
}

async function rowsOf(tensor: Tensor): Promise<Float32Array[]> {
  const values = (await tensor.toArray()) as Float32Array;
  const width = tensor.shape.at(-1) as number;
  return Array.from({ length: values.length / width }, (_, i) => values.subarray(i * width, (i + 1) * width));
}

function rowError(got: Float32Array, want: Float32Array): number {
  const distance = Math.sqrt(got.reduce((sum, it, i) => sum + (it - want[i]) ** 2, 0));
  return distance === 0 ? 0 : distance / Math.sqrt(want.reduce((sum, it) => sum + it * it, 0));
}

/** The values that codes stand for, in FP32. Each run that shares a scale must reach the largest code. */
async function decoded({ data, scale }: Activations): Promise<Float> {
  const codes = (await data.toArray()) as Float32Array;
  const scales = await (scale as Tensor<"float32">).toArray();
  const length = codes.length / scales.length;
  for (const [i, it] of scales.entries()) {
    const reachesLargest = codes.subarray(i * length, (i + 1) * length).some((code) => Math.abs(code) === LARGEST_CODE);
    if (it !== 0 && !reachesLargest) throw new Error(`scale ${i} of an input is not its run's largest value / 448`);
  }
  const values = codes.map((it, i) => it * scales[Math.floor(i / length)]);
  return data.device.tensor(values, data.shape, "float32");
}

async function inputErrors(step: Step, multiplied: Float, { input }: OracleStep): Promise<number[]> {
  const want = await rowsOf(input);
  const errorsOf = async (got: Float): Promise<number[]> => (await rowsOf(got)).map((row, i) => rowError(row, want[i]));
  const ofFloats = step.floats ? await errorsOf(step.floats) : [];
  if (!step.codes) return ofFloats;
  using nearest = quantizeFp8({ x: input }, { block: step.format.block });
  using rounded = await decoded(nearest);
  const unavoidable = await errorsOf(rounded);
  return (await errorsOf(multiplied)).map((it, i) => Math.max(it - unavoidable[i], ofFloats[i] ?? 0));
}

/** Where float and FP8 layers share an input, each column is held to the result that it is nearer to. */
async function resultErrors({ result }: Step, { results }: OracleStep): Promise<number[]> {
  const [got, want, other] = await Promise.all([result, ...results].map(rowsOf));
  for (const column of other?.[0].keys() ?? []) {
    const distance = (rows: Float32Array[]): number =>
      got.reduce((sum, row, i) => sum + (row[column] - rows[i][column]) ** 2, 0);
    if (distance(other) < distance(want)) for (const [i, row] of want.entries()) row[column] = other[i][column];
  }
  return got.map((row, i) => rowError(row, want[i]));
}

export interface Fp8Report {
  /** The calls of linear layers that multiplied FP8 activations. */
  readonly quantizedCalls: number;
  /** The largest errors of any row. */
  readonly worst: Readonly<Record<"input" | "result", number>>;
  /** The first row that is off by too much, of each call that has one. */
  readonly faults: readonly string[];
}

/** `model` and `oracle` make the same eager calls, on weights of the same values. */
export async function compareWithOracle(model: () => unknown, oracle: () => unknown): Promise<Fp8Report> {
  const held: Tensor[] = [];
  // A copy on the CPU, which no scope of the model disposes.
  function kept<T extends Tensor>(tensor: T): T {
    using copy = tensor.to("cpu");
    held.push(retain(copy));
    return held.at(-1) as T;
  }
  try {
    const steps: Step[] = [];
    intercepted(model, false, (layer, x, options) => {
      const { format } = layer;
      const floats = x.scale ? x.float : (x.data as Float);
      const codes = x.scale ? x : format.quantize && quantizeFp8({ x: x.data as Float }, { block: format.block });
      const input = {
        floats: floats && kept(floats),
        codes: codes && { data: kept(codes.data), scale: kept(codes.scale as Tensor<"float32">) },
      };
      const result = plainForward.call(layer, x, options) as Float;
      steps.push({ format, ...input, result: kept(result) });
      return result;
    });

    const multiplied: Float[] = [];
    for (const { codes, floats } of steps) multiplied.push(codes ? await decoded(codes) : (floats as Float));
    held.push(...multiplied);
    const oracleSteps: OracleStep[] = [];
    intercepted(oracle, true, (layer, { data }, { out, ...options }) => {
      const { format, floats, result } = steps[oracleSteps.length];
      const inputs = [multiplied[oracleSteps.length], ...(format.keepFloat && floats ? [floats] : [])];
      const results = inputs.map((it) => {
        const x = data.clone().copyFrom(it) as Float;
        return kept(plainForward.call(layer, x, { ...options, outDtype: result.dtype }) as Float);
      });
      oracleSteps.push({ input: kept(data as Float), results });
      return (out ?? data.device.empty(result.shape, result.dtype)).copyFrom(result);
    });

    const worst = { input: 0, result: 0 };
    const faults: string[] = [];
    for (const [call, step] of steps.entries()) {
      for (const [what, errors, allowed] of [
        ["input", await inputErrors(step, multiplied[call], oracleSteps[call]), INPUT_ERROR],
        ["result", await resultErrors(step, oracleSteps[call]), RESULT_ERROR],
      ] as const) {
        worst[what] = Math.max(worst[what], ...errors);
        const row = errors.findIndex((it) => !(it <= allowed));
        if (row >= 0)
          faults.push(`call ${call}: row ${row} of the ${what} is off by ${errors[row]}, allowed ${allowed}`);
      }
    }
    return { quantizedCalls: steps.filter(({ codes }) => codes).length, worst, faults };
  } finally {
    for (const tensor of held) tensor.dispose();
  }
}
