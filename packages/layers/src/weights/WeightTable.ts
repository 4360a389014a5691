import type { Tensor } from "@warpfuse/core";
import { expectArguments } from "@warpfuse/core/kit";
import type { Experts, Routing } from "../experts/Experts.ts";
import type { Range } from "../formats/Range.ts";
import type { LinearLayer } from "../LinearLayer.ts";

/** What one rank keeps of a tensor: ranges of its rows, or of its columns, which then lie side by side. */
export interface Share {
  readonly dim: 0 | 1;
  readonly stretches: readonly Range[];
}

/** One tensor. A matrix is cast to BF16; norms, gates and filters keep the precision that they were stored in. */
export class TensorRule {
  readonly name: string;
  /** As stored. */
  readonly shape: readonly number[];
  /** Absent if all is kept as it lies. */
  readonly share: Share | undefined;
  readonly keptShape: readonly number[];

  constructor(name: string, shape: readonly number[], share?: Share) {
    let kept = 0;
    let isInOrder = true;
    for (const [first, length] of share?.stretches ?? []) {
      isInOrder &&= first === kept;
      kept += length;
    }
    this.name = name;
    this.shape = shape;
    this.share = share && isInOrder && kept === shape[share.dim] ? undefined : share;
    this.keptShape = shape.map((size, dim) => (dim === share?.dim ? kept : size));
  }
}

export interface ProjectionRuleOptions {
  /** For all layers, or for those named. */
  readonly hasBias?: boolean | readonly string[];
  /** The layers that `quantize: "fp8"` and `"int4"` leave in float. */
  readonly floatInFp8?: readonly string[];
  /** By layer. Of the ranks that share a layer's columns, the one with the first column keeps the bias. */
  readonly shares?: Readonly<Record<string, Share>>;
}

export interface LinearRule {
  /** The start of its tensors' names, without the last dot. */
  readonly name: string;
  readonly weight: TensorRule;
  readonly bias: TensorRule | undefined;
  /** Whether it is listed in `floatInFp8`. */
  readonly isSensitive: boolean;
}

/** Linear layers that read one input, and become one `LinearLayer`. */
export class ProjectionRule {
  readonly layers: readonly LinearRule[];

  /** `layers` gives each layer's number of outputs, by its name after `prefix`. */
  constructor(
    prefix: string,
    layers: Readonly<Record<string, number>>,
    inputs: number,
    { hasBias = false, floatInFp8 = [], shares = {} }: ProjectionRuleOptions = {},
  ) {
    this.layers = Object.entries(layers).map(([layer, rows]) => {
      const name = prefix + layer;
      const isBiased = typeof hasBias === "object" ? hasBias.includes(layer) : hasBias;
      return {
        name,
        weight: new TensorRule(`${name}.weight`, [rows, inputs], shares[layer]),
        bias: isBiased ? new TensorRule(`${name}.bias`, [rows]) : undefined,
        isSensitive: floatInFp8.includes(layer),
      };
    });
  }
}

/** A SwiGLU MLP. */
export type MlpRules = Readonly<Record<"gateUp" | "down", ProjectionRule>>;

export interface ExpertsRuleParts {
  readonly router: ProjectionRule;
  readonly routed: readonly MlpRules[];
  readonly shared?: MlpRules;
  /** Where the checkpoint holds all of `routed` in these two tensors. */
  readonly fused?: Readonly<Record<keyof MlpRules, TensorRule>>;
}

/** The layers that become one `Experts`. */
export class ExpertsRule {
  readonly routing: Routing;
  readonly parts: ExpertsRuleParts;

  constructor(routing: Routing, parts: ExpertsRuleParts) {
    this.routing = routing;
    this.parts = parts;
  }
}

export type WeightRule = TensorRule | ProjectionRule | ExpertsRule;

/** A model's weights by name and shape: rules, in any nesting of objects and arrays. */
export type WeightTable = WeightRule | undefined | readonly WeightTable[] | { readonly [key: string]: WeightTable };

/** A table with each rule replaced by what it loaded. */
export type Loaded<T> = T extends TensorRule
  ? Tensor<"bfloat16" | "float16" | "float32">
  : T extends ProjectionRule
    ? LinearLayer
    : T extends ExpertsRule
      ? Experts
      : { readonly [Key in keyof T]: Loaded<T[Key]> };

export function mapRules(table: WeightTable, replace: (rule: WeightRule) => unknown): unknown {
  if (table === undefined) return undefined;
  if (table instanceof TensorRule || table instanceof ProjectionRule || table instanceof ExpertsRule)
    return replace(table);
  if (Array.isArray(table)) return table.map((it) => mapRules(it, replace));
  return Object.fromEntries(Object.entries(table).map(([key, it]) => [key, mapRules(it, replace)]));
}

export function rulesOf(table: WeightTable): WeightRule[] {
  const rules: WeightRule[] = [];
  mapRules(table, (rule) => rules.push(rule));
  return rules;
}

/** The rules by which the checkpoint holds a table's weights. */
function storedRulesOf(table: WeightTable): (TensorRule | ProjectionRule)[] {
  return rulesOf(table).flatMap((rule) => {
    if (!(rule instanceof ExpertsRule)) return rule;
    const { router, routed, shared, fused } = rule.parts;
    return storedRulesOf([router, fused ?? routed, shared]);
  });
}

export function linearsOf(table: WeightTable): LinearRule[] {
  return storedRulesOf(table).flatMap((rule) => (rule instanceof TensorRule ? [] : rule.layers));
}

/** Every tensor that a float checkpoint must hold for the table. */
export function tensorsOf(table: WeightTable): TensorRule[] {
  expectArguments("tensorsOf", arguments, 1);
  return storedRulesOf(table).flatMap((rule) =>
    rule instanceof TensorRule ? rule : rule.layers.flatMap(({ weight, bias }) => (bias ? [weight, bias] : weight)),
  );
}

export const rowShare = (...stretches: Range[]): Share => ({ dim: 0, stretches });

export const columnShare = (range: Range): Share => ({ dim: 1, stretches: [range] });

/** The rows or columns of some heads of `size` each, where the first of all heads starts at `offset`. */
export function rangeOfHeads([first, count]: Range, size: number, offset = 0): Range {
  return [offset + first * size, count * size];
}
