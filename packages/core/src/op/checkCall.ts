import { commonAlignment, Operand } from "../cuda/Operand.ts";
import { expectKeys, isPlain, isRecord, listed, show, showShape, unexpected } from "../expectations.ts";
import { Layout, sameShape } from "../tensor/Layout.ts";
import { mayOverlapItself } from "../tensor/overlap.ts";
import { expectTensor, Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Config, Knobs, OpDefinition, TensorSpec } from "./OpDefinition.ts";
import type { OptionRule } from "./options.ts";
import { resultsInPlace } from "./resultsInPlace.ts";
import { snapshot } from "./SignatureCache.ts";

/** A tensor that exists only on paper, for `planFor`. */
export interface TensorSketch extends TensorSpec {
  /** Default: row-major. */
  readonly strides?: readonly number[];
  /** Of the first element, in bytes. Default: 16. */
  readonly alignment?: number;
}

/** Arguments that passed every check. Operand slots run through the inputs, then the results. */
export interface CheckedCall {
  readonly inputs: Readonly<Record<string, Operand>>;
  readonly results: Readonly<Record<string, Operand>>;
  /** The results that the caller supplies. */
  readonly given: ReadonlySet<string>;
  readonly inPlace: ReadonlySet<string>;
  readonly options: object;
  readonly config: Config;
}

export type Describe = (name: string, value: unknown, slot: number) => Operand;

export const describeTensor: Describe = (name, value, slot) => {
  expectTensor(name, value);
  return new Operand(name, value.region.layout, slot, commonAlignment(value.region.address));
};

export const describeSketch: Describe = (name, value, slot) => {
  if (value instanceof Tensor || !isRecord(value)) return describeTensor(name, value, slot);
  // An entry of `listTensors` serves as a sketch too.
  if (isPlain(value) && !("name" in value)) expectKeys(name, value, ["dtype", "shape", "strides", "alignment"]);
  const { dtype, shape, strides } = Layout.checked(value.shape, value.dtype);
  const sketch = value as unknown as TensorSketch;
  return new Operand(name, new Layout(dtype, shape, sketch.strides ?? strides), slot, sketch.alignment);
};

export function isLone(results: object): boolean {
  return Object.keys(results).join() === "out";
}

function checkInputs({ inputs: rules }: OpDefinition, inputs: unknown, describe: Describe): Record<string, Operand> {
  if (inputs instanceof Tensor) throw unexpected("inputs", `an object such as { ${Object.keys(rules)[0]} }`, inputs);
  expectKeys("inputs", inputs, Object.keys(rules));
  const operands: Record<string, Operand> = {};
  for (const [name, { dtypes, optional, mutable }] of Object.entries(rules)) {
    if (inputs[name] === undefined && optional) continue;
    if (inputs[name] === undefined) throw new WarpfuseError("ERR_ARGUMENT", `the input ${name} is missing`);
    const operand = describe(name, inputs[name], Object.keys(operands).length);
    if (!dtypes.includes(operand.dtype)) {
      throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(dtypes)}, but is ${operand.dtype}`);
    }
    if (mutable) expectWritable(operand);
    operands[name] = operand;
  }
  return operands;
}

function expectWritable({ name, layout }: Operand): void {
  if (mayOverlapItself(layout)) throw new WarpfuseError("ERR_OVERLAP", `${name} overlaps itself`);
}

export function checkConfig(knobs: Knobs, config: unknown): Config {
  expectKeys("config", config, Object.keys(knobs));
  const entries = Object.entries(config).filter(([, value]) => value !== undefined);
  for (const [name, value] of entries) {
    const { values } = knobs[name];
    if ((values as readonly unknown[]).includes(value)) continue;
    const choices = values.length > 16 ? `from ${values[0]} to ${values.at(-1)}` : listed(values.map(show));
    throw new WarpfuseError("ERR_CONFIG", `config.${name} must be ${choices}, but is ${show(value)}`);
  }
  return Object.fromEntries(entries) as Config;
}

function checkResult(operand: Operand, { dtype, shape }: TensorSpec): Operand {
  if (operand.dtype !== dtype) {
    throw new WarpfuseError("ERR_DTYPE", `${operand.name} must be ${dtype}, but is ${operand.dtype}`);
  }
  if (!sameShape(operand.shape, shape)) {
    const message = `${operand.name} must have shape ${showShape(shape)}, but has ${showShape(operand.shape)}`;
    throw new WarpfuseError("ERR_SHAPE", message);
  }
  expectWritable(operand);
  return operand;
}

function leads(input: Operand, result: Operand): boolean {
  const sameSteps = input.shape.every((size, axis) => size === 1 || input.strides[axis] === result.strides[axis]);
  return input.dtype === result.dtype && sameSteps;
}

/** Everything about a call that its signature decides. */
export function checkCall(definition: OpDefinition, inputs: unknown, rest: unknown, describe: Describe): CheckedCall {
  const operands = checkInputs(definition, inputs, describe);
  const rules = Object.entries(definition.options as Record<string, OptionRule<unknown>>);
  expectKeys("options", rest, [...rules.map(([name]) => name), "out", "config"]);
  const options = Object.fromEntries(rules.map(([name, rule]) => [name, rule(snapshot(rest[name]), name)]));
  const config = checkConfig(definition.knobs, rest.config ?? {});

  const specs = definition.check(operands, options);
  const names = Object.keys(specs);
  if (!isLone(specs) && rest.out instanceof Tensor) throw unexpected("out", `an object of ${listed(names)}`, rest.out);
  const out = isLone(specs) ? { out: rest.out } : (rest.out ?? {});
  expectKeys("out", out, names);
  const results: Record<string, Operand> = {};
  for (const [index, name] of names.entries()) {
    const slot = Object.keys(operands).length + index;
    const label = isLone(specs) ? name : `out.${name}`;
    results[name] =
      out[name] === undefined
        ? new Operand(label, Layout.checked(specs[name].shape, specs[name].dtype), slot)
        : checkResult(describe(label, out[name], slot), specs[name]);
  }

  const starting = resultsInPlace(definition, inputs, rest.out);
  const inPlace = new Set(starting.filter((name) => leads(operands[definition.inPlace?.[name] ?? ""], results[name])));
  const given = new Set(names.filter((name) => out[name] !== undefined));
  return { inputs: operands, results, given, inPlace, options, config };
}
