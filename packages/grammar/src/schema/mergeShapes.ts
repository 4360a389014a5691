// Turns the conditions of several schemas, which must all hold, into the shapes of one type.
import { attempt, show } from "@warpfuse/core/kit";
import { accepts } from "../automata/Dfa.ts";
import { escapeRegex, type Language, type Languages } from "../automata/Languages.ts";
import { largeMultiples } from "../automata/Multiples.ts";
import { isInRange, type NumberRange } from "../automata/NumberRange.ts";
import { splitCount } from "../automata/parseRegex.ts";
import { type Budget, LIMITS, refusal } from "../limits.ts";
import { notEnforced } from "./keywords.ts";
import { type Conditions, type JsonType, type Scalar, type Schema, typeOf } from "./Schema.ts";
import type { Extra, Shape, Slot } from "./Shape.ts";

export interface MergeContext {
  readonly budget: Budget;
  readonly languages: Languages;
  /** Every string that may be written at all. */
  readonly anyString: Language;
  slotOf(schemas: readonly Schema[]): Slot;
  stringsOf(schemas: readonly Schema[]): readonly Shape[];
}

type Parts = readonly Schema[];
type Bound = { [Field in keyof Conditions]-?: Conditions[Field] extends number | undefined ? Field : never };

function highest(parts: Parts, field: Bound[keyof Bound], floor = 0): number {
  return parts.reduce((bound, it) => Math.max(bound, it.own[field] ?? floor), floor);
}

function lowest(parts: Parts, field: Bound[keyof Bound]): number {
  return parts.reduce((bound, it) => Math.min(bound, it.own[field] ?? Infinity), Infinity);
}

function rangeOf(parts: Parts): NumberRange {
  const divisors = [...new Set(parts.flatMap((it) => it.own.divisors ?? []))];
  return { least: highest(parts, "least", -Infinity), most: lowest(parts, "most"), divisors };
}

function numberShapes(parts: Parts, { languages, budget }: MergeContext): Shape[] {
  const range = rangeOf(parts);
  budget.spend(1000 * range.divisors.length ** 2);
  const multiples = largeMultiples(range);
  if (multiples) return Object.values(multiples).some(Boolean) ? [{ kind: "multiples", ...multiples }] : [];
  const name = `"multipleOf" at ${parts.find((it) => it.own.divisors)?.path}`;
  return attempt(name, () => languages.numbers(range)).map((language) => ({ kind: "number", language }));
}

function stringShapes(parts: Parts, { languages, anyString }: MergeContext): Shape[] {
  let language = anyString;
  let minLength = highest(parts, "minLength");
  let maxLength = lowest(parts, "maxLength");
  for (const { own, path } of parts) {
    for (const counted of (own.patterns ?? []).map(splitCount)) {
      language = attempt(`"pattern" at ${path}`, () => languages.both(language, languages.matching(counted.pattern)));
      minLength = Math.max(minLength, counted.minLength);
      maxLength = Math.min(maxLength, counted.maxLength);
    }
  }
  const name = `the least length at ${parts[0]?.path}`;
  const strings = attempt(name, () => languages.strings(language, minLength, maxLength));
  return strings ? [{ kind: "string", ...strings }] : [];
}

function allowsString(shape: Shape, text: string): boolean {
  if (shape.kind !== "string") return shape.kind === "literal" && shape.value === text;
  const { length } = [...text];
  return length >= shape.minLength && length <= shape.maxLength && accepts(shape.language, text);
}

function arrayShapes(parts: Parts, { slotOf, budget }: MergeContext): Shape[] {
  const minItems = highest(parts, "minItems");
  const maxItems = lowest(parts, "maxItems");
  const length = Math.max(0, ...parts.map((it) => it.own.prefixItems?.length ?? 0));
  budget.spend(length * parts.length);
  const at = (index: number): Slot => slotOf(parts.flatMap(({ own }) => own.prefixItems?.[index] ?? own.items ?? []));
  const prefix = Array.from({ length }, (_, index) => at(index));
  const uniqueAt = maxItems > 1 ? parts.find((it) => it.own.uniqueItems)?.path : undefined;
  return minItems > maxItems ? [] : [{ kind: "array", prefix, rest: at(length), minItems, maxItems, uniqueAt }];
}

/** The slot of a property, by its name if it has one and by the patterns that its key matches. */
function propertySlot(parts: Parts, name: string | undefined, matched: readonly string[], context: MergeContext): Slot {
  context.budget.spend(5 * parts.length);
  const schemas = parts.flatMap(({ own }) => {
    const named = name === undefined ? undefined : own.properties?.get(name);
    const given = [named, ...matched.map((it) => own.patternProperties?.get(it))].filter((it) => it !== undefined);
    return given.length > 0 ? given : (own.additionalProperties ?? []);
  });
  return context.slotOf(schemas);
}

function keyPatterns(parts: Parts, { languages }: MergeContext): [string, Language][] {
  const name = `"patternProperties" at ${parts.find((it) => it.own.patternProperties)?.path}`;
  const patterns = [...new Set(parts.flatMap((it) => [...(it.own.patternProperties?.keys() ?? [])]))];
  if (patterns.length > LIMITS.patternProperties) {
    throw refusal(`${name} has more than the limit of ${LIMITS.patternProperties} patterns`);
  }
  return patterns.map((it) => [it, attempt(name, () => languages.matching(it))]);
}

function extrasOf(parts: Parts, names: readonly string[], keyShapes: readonly Shape[], context: MergeContext): Extra[] {
  const { languages } = context;
  const patterns = keyPatterns(parts, context);
  // A schema that lists its keys is taken to mean only those, unless it says what others hold.
  const isOpen =
    parts.some((it) => it.own.additionalProperties) ||
    !parts.some(({ own }) => own.properties ?? own.patternProperties);
  const extras: Extra[] = [];
  for (let subset = isOpen ? 0 : 1; subset < 2 ** patterns.length; subset++) {
    const isMatched = (index: number): boolean => (subset & (1 << index)) !== 0;
    const matched = patterns.filter((_, index) => isMatched(index)).map(([source]) => source);
    const value = propertySlot(parts, undefined, matched, context);
    if (value.schemas.some((it) => it.own.types?.length === 0)) continue;
    for (const shape of keyShapes.filter((it) => it.kind === "string")) {
      let { language } = shape;
      if (names.length > 0) {
        language = languages.without(language, languages.matching(`^(?:${names.map(escapeRegex).join("|")})$`));
      }
      for (const [index, [, it]] of patterns.entries()) {
        language = isMatched(index) ? languages.both(language, it) : languages.without(language, it);
      }
      const keys = languages.strings(language, shape.minLength, shape.maxLength);
      if (keys) extras.push({ keys, value });
    }
  }
  return extras;
}

function objectShapes(parts: Parts, context: MergeContext): Shape[] {
  const keyShapes = context.stringsOf(parts.flatMap((it) => it.own.propertyNames ?? []));
  const isAllowed = (name: string): boolean => {
    context.budget.spend(keyShapes.length * (1 + name.length / 10));
    return keyShapes.some((it) => allowsString(it, name));
  };
  const required = new Set(parts.flatMap((it) => it.own.required ?? []));
  const maxProperties = lowest(parts, "maxProperties");
  const minProperties = highest(parts, "minProperties");
  if (Math.max(required.size, minProperties) > maxProperties || ![...required].every(isAllowed)) return [];
  if (minProperties > Math.max(required.size, 1)) {
    const { path } = parts.find((it) => it.own.minProperties === minProperties) as Schema;
    throw notEnforced(`"minProperties" at ${path}`, `${show(minProperties)} is above 1, and fewer are required`);
  }
  const listed = parts.flatMap((it) => [...(it.own.properties?.keys() ?? [])]);
  const enumerated = keyShapes.flatMap((it) => (it.kind === "literal" ? String(it.value) : []));
  const names = [...new Set([...listed, ...enumerated, ...required])].filter(isAllowed);
  if (names.length - required.size > LIMITS.optionalProperties) {
    throw refusal(`${parts[0].path} has more than the limit of ${LIMITS.optionalProperties} optional properties`);
  }
  const patterns = keyPatterns(parts, context);
  const properties = names.map((name) => {
    const matched = patterns.filter(([, language]) => accepts(language, name)).map(([source]) => source);
    return { name, value: propertySlot(parts, name, matched, context), isRequired: required.has(name) };
  });
  let found: Extra[] | undefined;
  const extras = (): Extra[] => (found ??= extrasOf(parts, names, keyShapes, context));
  return [{ kind: "object", properties, extras, needsOne: minProperties > required.size, maxProperties }];
}

function literalShapes(values: readonly Scalar[], parts: Parts, type: JsonType, context: MergeContext): Shape[] {
  context.budget.spend(values.length * (10 + parts.length));
  const common = values.filter((it) => typeOf(it) === type && parts.every(({ own }) => own.values?.has(it) ?? true));
  if (common.length === 0) return [];
  const strings = type === "string" ? stringShapes(parts, context) : [];
  const range = rangeOf(parts);
  const isValid = (value: Scalar): boolean => {
    context.budget.spend(typeof value === "string" ? value.length : 30 * range.divisors.length);
    if (typeof value === "string") return strings.some((it) => allowsString(it, value));
    return typeof value !== "number" || isInRange(value, range);
  };
  return common.filter(isValid).map((value) => ({ kind: "literal", value }));
}

const UNLISTED = { number: numberShapes, string: stringShapes, array: arrayShapes, object: objectShapes };

export function mergeShapes(parts: Parts, type: JsonType, context: MergeContext): Shape[] {
  const values = parts.find((it) => it.own.values)?.own.values;
  if (values || type === "null" || type === "boolean") {
    return literalShapes([...(values ?? [null, true, false])], parts, type, context);
  }
  return UNLISTED[type](parts, context);
}
