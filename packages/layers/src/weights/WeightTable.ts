import type { Tensor } from "@warpfuse/core";
import { expectArguments } from "@warpfuse/core/kit";
import type { Stretch } from "../linearWeights.ts";
import type { Projection } from "../Projection.ts";

/** What one rank keeps of a tensor: stretches of its rows, or of its columns, which then lie side by side. */
export interface Share {
  readonly dim: 0 | 1;
  readonly stretches: readonly Stretch[];
}

/** One tensor. A matrix is cast to BF16; norms, gates and filters keep the precision that they were stored in. */
export class TensorRule {
  readonly name: string;
  /** As stored. */
  readonly shape: readonly number[];
  /** Absent if all is kept. */
  readonly share: Share | undefined;
  readonly keptShape: readonly number[];

  constructor(name: string, shape: readonly number[], share?: Share) {
    const kept = share?.stretches.reduce((sum, [, length]) => sum + length, 0);
    this.name = name;
    this.shape = shape;
    this.share = share && kept !== shape[share.dim] ? share : undefined;
    this.keptShape = shape.map((size, dim) => (dim === share?.dim ? (kept as number) : size));
  }
}

export interface ProjectionRuleOptions {
  readonly hasBias?: boolean;
  /** The layers that `quantize: "fp8"` leaves in float. */
  readonly floatInFp8?: readonly string[];
  /** By layer. Of the ranks that share a layer's columns, the one with the first column keeps the bias. */
  readonly shares?: Readonly<Record<string, Share>>;
}

/** Linear layers that read one input, and become one `Projection`. */
export class ProjectionRule {
  readonly weights: readonly TensorRule[];
  /** One for each weight, or none. */
  readonly biases: readonly TensorRule[];
  readonly floatInFp8: readonly TensorRule[];

  /** `layers` gives each layer's number of outputs, by its name after `prefix`. */
  constructor(
    prefix: string,
    layers: Readonly<Record<string, number>>,
    inputs: number,
    { hasBias, floatInFp8 = [], shares = {} }: ProjectionRuleOptions = {},
  ) {
    const parts = Object.entries(layers);
    this.weights = parts.map(([name, rows]) => new TensorRule(`${prefix}${name}.weight`, [rows, inputs], shares[name]));
    this.biases = hasBias ? parts.map(([name, rows]) => new TensorRule(`${prefix}${name}.bias`, [rows])) : [];
    this.floatInFp8 = this.weights.filter((_, i) => floatInFp8.includes(parts[i][0]));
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
