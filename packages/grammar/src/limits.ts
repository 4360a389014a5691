import { WarpfuseError } from "@warpfuse/core";

export const LIMITS = {
  /** Of a whole constraint, as JSON. */
  characters: 1_000_000,
  /** Schemas inside schemas, and references to references. */
  schemaDepth: 128,
  /** Arrays and objects inside one another, in an answer or a tool's arguments. */
  valueDepth: 56,
  /** Of one value, once `anyOf` and `allOf` are multiplied out. */
  alternatives: 1024,
  /** Of one object. Each is an alternative wherever a key begins. */
  optionalProperties: 1024,
  /** Of one object. Each subset of them is a kind of key. */
  patternProperties: 4,
  /** The values that an array with `uniqueItems` chooses from. Each subset of them is a state. */
  setItems: 10,
  /** Of the automaton for one string or number. */
  states: 50_000,
  /** Steps of a compilation. */
  steps: 20_000_000,
  seconds: 10,
} as const;

export function refusal(message: string): WarpfuseError {
  return new WarpfuseError("ERR_ARGUMENT", message);
}

/** Thrown when a compilation has used up its budget. */
export class OverBudget extends Error {
  readonly unit: "steps" | "seconds";

  constructor(limit: number, unit: OverBudget["unit"]) {
    super(`the schema takes more than the limit of ${limit} ${unit} to compile`);
    this.unit = unit;
  }
}

/** How many steps pass between looks at the clock. */
const CLOCK_STEPS = 50_000;

/** Counts a compilation's work, in steps of about 0.1 µs, so that what is refused does not depend on the load. */
export class Budget {
  readonly #deadline = performance.now() + LIMITS.seconds * 1000;
  readonly #steps: number;
  #spent = 0;
  #nextLook = CLOCK_STEPS;

  constructor(steps: number) {
    this.#steps = steps;
  }

  spend(steps: number): void {
    this.#spent += steps;
    if (this.#spent > this.#steps) throw new OverBudget(this.#steps, "steps");
    if (this.#spent < this.#nextLook) return;
    this.#nextLook = this.#spent + CLOCK_STEPS;
    if (performance.now() > this.#deadline) throw new OverBudget(LIMITS.seconds, "seconds");
  }
}
