import { type Budget, LIMITS, refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import type { Choice, Schema } from "./Schema.ts";

/** One way through the `anyOf`s and `oneOf`s of some schemas. */
export interface Alternative {
  /** The schemas whose own conditions hold. */
  readonly parts: readonly Schema[];
  /** Which option it took of each `oneOf`. */
  readonly taken: readonly { readonly owner: Schema; readonly choice: Choice; readonly index: number }[];
}

function expectFew(count: number, path: string): void {
  if (count > LIMITS.alternatives)
    throw refusal(`${path} has more than the limit of ${LIMITS.alternatives} alternatives`);
}

/** Multiplies out `allOf`, `$ref`, `anyOf` and `oneOf`. */
export class Alternatives {
  readonly #known = new Map<Schema, readonly Alternative[]>();
  readonly #open = new Set<Schema>();
  readonly #budget: Budget;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  ofAll(schemas: readonly Schema[]): readonly Alternative[] {
    const factors = schemas.map((it) => this.#of(it));
    return this.#multiply(factors, schemas[0]?.path);
  }

  #of(schema: Schema): readonly Alternative[] {
    return remember(this.#known, schema, () => {
      if (this.#open.has(schema)) throw refusal(`"$ref" leads from ${schema.path} back to it, with no value between`);
      if (this.#open.size > LIMITS.schemaDepth) {
        throw refusal(`"$ref" at ${schema.path} is past the limit of ${LIMITS.schemaDepth} references in a row`);
      }
      this.#open.add(schema);
      const own = { parts: Object.keys(schema.own).length > 0 ? [schema] : [], taken: [] };
      const chosen = schema.choices.map((it) => this.#choose(schema, it));
      const product = this.#multiply([[own], ...schema.all.map((it) => this.#of(it)), ...chosen], schema.path);
      this.#open.delete(schema);
      return product;
    });
  }

  #choose(owner: Schema, choice: Choice): Alternative[] {
    const all: Alternative[] = [];
    for (const [index, option] of choice.options.entries()) {
      for (const it of this.#of(option)) {
        all.push(choice.isExclusive ? { parts: it.parts, taken: [...it.taken, { owner, choice, index }] } : it);
      }
      expectFew(all.length, owner.path);
    }
    return all;
  }

  #multiply(factors: readonly (readonly Alternative[])[], path: string): readonly Alternative[] {
    let product: readonly Alternative[] = [{ parts: [], taken: [] }];
    for (const factor of factors) {
      expectFew(product.length * factor.length, path);
      product = product.flatMap((a) =>
        factor.map((b) => {
          this.#budget.spend(10 + a.parts.length + b.parts.length + a.taken.length + b.taken.length);
          return { parts: [...new Set([...a.parts, ...b.parts])], taken: [...new Set([...a.taken, ...b.taken])] };
        }),
      );
    }
    return product;
  }
}
