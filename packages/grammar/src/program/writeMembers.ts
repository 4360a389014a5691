import { LIMITS } from "../limits.ts";
import type { SchemaGraph } from "../schema/SchemaGraph.ts";
import type { Extra, ObjectShape, Property } from "../schema/Shape.ts";
import type { Address, Assembler } from "./Assembler.ts";

/** How the members of an object are spelt. */
export interface MemberSyntax {
  named(property: Property, next: Address): Address;
  extra(extra: Extra, next: Address): Address;
  /** What comes before the first member, and before each later one. */
  first(next: Address): Address;
  separator(next: Address): Address;
  readonly close: Address;
  /** Whether there may be more than one extra property. Their keys could repeat. */
  readonly repeatsExtras: boolean;
}

/** Reads an object's named properties in their order, then its extra ones, and then its end. */
export function writeMembers(code: Assembler, graph: SchemaGraph, shape: ObjectShape, syntax: MemberSyntax): Address {
  const isWritable = (it: Extra | Property): boolean => graph.depthOf(it.value) < LIMITS.valueDepth;
  const most = shape.maxProperties - 1;
  const cap = most === Infinity ? 0 : shape.maxProperties;
  // From the last member backwards: the choice among those that may come next, the least depth that any of them needs,
  // and how many required ones are still to come.
  let choice: Address | undefined;
  let leastDepth = Infinity;
  let required = 0;

  function goOn(before: (next: Address) => Address, mayClose: boolean): Address {
    if (choice === undefined) return syntax.close;
    if (required > 0) return before(choice);
    // A separator must not lead to where no member fits.
    return code.fork([
      mayClose ? syntax.close : undefined,
      code.fits(leastDepth, code.count({ most }, before(choice))),
    ]);
  }

  function addOptional({ value }: Extra | Property, member: Address): void {
    const depth = graph.depthOf(value);
    choice = code.fork([code.fits(depth, code.count({ most: most - required, cap }, member)), choice]);
    leastDepth = Math.min(leastDepth, depth);
  }

  const afterExtra = code.label();
  for (const extra of shape.extras().filter(isWritable)) addOptional(extra, syntax.extra(extra, afterExtra));
  code.bind(afterExtra, syntax.repeatsExtras ? goOn(syntax.separator, true) : syntax.close);
  for (const property of shape.properties.filter(isWritable).reverse()) {
    const member = syntax.named(property, goOn(syntax.separator, true));
    if (property.isRequired) {
      choice = code.count({ cap }, member);
      required++;
    } else addOptional(property, member);
  }
  return goOn(syntax.first, !shape.needsOne);
}
