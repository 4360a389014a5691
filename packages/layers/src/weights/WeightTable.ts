import type { Tensor } from "@warpfuse/core";
import { expectArguments } from "@warpfuse/core/kit";
import type { Projection } from "../Projection.ts";

/** One tensor. A matrix is cast to BF16; norms, gates and filters keep the precision that they were stored in. */
export class TensorRule {
  readonly name: string;
  readonly shape: readonly number[];

  constructor(name: string, shape: readonly number[]) {
    this.name = name;
    this.shape = shape;
  }
}

/** Linear layers that read one input, and become one `Projection`. */
export class ProjectionRule {
  readonly weights: readonly TensorRule[];
  /** One for each weight, or none. */
  readonly biases: readonly TensorRule[];
  /** The weights that `quantize: "fp8"` leaves in float. */
  readonly floatInFp8: readonly TensorRule[];
  readonly inputs: number;
  readonly outputs: number;

  /** `layers` gives each layer's number of outputs, by its name after `prefix`. */
  constructor(
    prefix: string,
    layers: Readonly<Record<string, number>>,
    inputs: number,
    hasBias = false,
    floatInFp8: readonly string[] = [],
  ) {
    const parts = Object.entries(layers);
    this.weights = parts.map(([name, rows]) => new TensorRule(`${prefix}${name}.weight`, [rows, inputs]));
    this.biases = hasBias ? parts.map(([name, rows]) => new TensorRule(`${prefix}${name}.bias`, [rows])) : [];
    this.floatInFp8 = this.weights.filter((_, i) => floatInFp8.includes(parts[i][0]));
    this.inputs = inputs;
    this.outputs = parts.reduce((sum, [, rows]) => sum + rows, 0);
  }
}

export type WeightRule = TensorRule | ProjectionRule;

/** A model's weights by name and shape: rules, in any nesting of objects and arrays. */
export type WeightTable = WeightRule | undefined | readonly WeightTable[] | { readonly [key: string]: WeightTable };

/** A table with each rule replaced by what it loaded. */
export type Loaded<T> = T extends TensorRule
  ? Tensor<"bfloat16" | "float16" | "float32">
  : T extends ProjectionRule
    ? Projection
    : { readonly [Key in keyof T]: Loaded<T[Key]> };

export function mapRules(table: WeightTable, replace: (rule: WeightRule) => unknown): unknown {
  if (table === undefined) return undefined;
  if (table instanceof TensorRule || table instanceof ProjectionRule) return replace(table);
  if (Array.isArray(table)) return table.map((it) => mapRules(it, replace));
  return Object.fromEntries(Object.entries(table).map(([key, it]) => [key, mapRules(it, replace)]));
}

export function rulesOf(table: WeightTable): WeightRule[] {
  const rules: WeightRule[] = [];
  mapRules(table, (rule) => rules.push(rule));
  return rules;
}

/** Every tensor that a checkpoint must hold for the table. */
export function tensorsOf(table: WeightTable): TensorRule[] {
  expectArguments("tensorsOf", arguments, 1);
  return rulesOf(table).flatMap((rule) => (rule instanceof TensorRule ? [rule] : [...rule.weights, ...rule.biases]));
}
