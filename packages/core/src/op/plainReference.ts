import { defineOp } from "./defineOp.ts";
import type { OpMembers } from "./Op.ts";

/** The same operation, but on the CPU it runs the plain reference, which every faster form is tested against. */
export function plainReference<T extends Pick<OpMembers, "definition">>(op: T): T {
  const { vectorised, ...plain } = op.definition;
  return vectorised ? defineOp(plain) : op;
}
