// A state is a condition on the rest of the string: a formula of "and", "or" and "not" over the nodes of the regular
// expression. Reading a character turns one formula into the next (its derivative). Lookahead is then a plain "and".
import type { Budget } from "../limits.ts";
import { remember } from "../remember.ts";
import { has } from "./CharSet.ts";
import { alphabetOf, buildDfa, type Dfa } from "./Dfa.ts";
import { MATCH, type NfaNode, parseRegex, WORD } from "./parseRegex.ts";

type CharacterNode = Extract<NfaNode, { kind: "character" }>;

type Formula = { readonly id: number; readonly holdsAtEnd: boolean } & (
  | { readonly kind: "end" }
  | { readonly kind: "character"; readonly node: CharacterNode }
  | { readonly kind: "not"; readonly term: Formula }
  | { readonly kind: "and" | "or"; readonly terms: readonly Formula[] }
);

/** What comes before a place in the string, for `^` and `\b`. */
type Before = "nothing" | "word" | "other";

const TRUE: Formula = { id: 0, holdsAtEnd: true, kind: "and", terms: [] };
const FALSE: Formula = { id: 1, holdsAtEnd: false, kind: "or", terms: [] };
const AT_END: Formula = { id: 2, holdsAtEnd: true, kind: "end" };
const WORD_FOLLOWS: CharacterNode = { kind: "character", set: WORD, next: MATCH };

/** Makes formulas, so that equal ones are the same object. */
class Formulas {
  readonly #known = new Map<string | NfaNode, Formula>();
  readonly #reached: Record<Before, Map<NfaNode, Formula>> = { nothing: new Map(), word: new Map(), other: new Map() };
  readonly #budget: Budget;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** The condition for a match from `node`. */
  from(node: NfaNode, before: Before): Formula {
    return remember(this.#reached[before], node, () => this.#follow(node, before, []));
  }

  derive(formula: Formula, codePoint: number, before: Before): Formula {
    this.#budget.spend(1);
    switch (formula.kind) {
      case "end":
        return FALSE;
      case "character":
        return has(formula.node.set, codePoint) ? this.from(formula.node.next, before) : FALSE;
      case "not":
        return this.#not(this.derive(formula.term, codePoint, before));
      default: {
        const terms = formula.terms.map((it) => this.derive(it, codePoint, before));
        return this.#join(formula.kind, terms);
      }
    }
  }

  /** `passed` holds the assertions made at this place already, so that a loop of them ends. */
  #follow(start: NfaNode, before: Before, passed: readonly NfaNode[]): Formula {
    const terms: Formula[] = [];
    const nodes = new Set([start]);
    for (const node of nodes) {
      this.#budget.spend(2 + passed.length);
      if (node.kind === "match") return TRUE;
      if (node.kind === "split") for (const option of node.options) nodes.add(option);
      else if (node.kind === "character") terms.push(this.#character(node));
      else if (!passed.includes(node)) {
        const rest = this.#follow(node.next, before, [...passed, node]);
        terms.push(this.#join("and", [this.#assertion(node, before), rest]));
      }
    }
    return this.#join("or", terms);
  }

  #assertion(node: NfaNode, before: Before): Formula {
    if (node.kind === "lookahead") return this.#negatedIf(node.negate, this.from(node.body, before));
    if (node.kind === "boundary") {
      return this.#negatedIf((before === "word") !== node.negate, this.#character(WORD_FOLLOWS));
    }
    if (node.kind === "end") return AT_END;
    return before === "nothing" ? TRUE : FALSE;
  }

  get #nextId(): number {
    return AT_END.id + 1 + this.#known.size;
  }

  #character(node: CharacterNode): Formula {
    return remember(this.#known, node, () => ({ id: this.#nextId, holdsAtEnd: false, kind: "character", node }));
  }

  #negatedIf(negate: boolean, term: Formula): Formula {
    return negate ? this.#not(term) : term;
  }

  #not(term: Formula): Formula {
    if (term === TRUE || term === FALSE) return term === TRUE ? FALSE : TRUE;
    if (term.kind === "not") return term.term;
    const holdsAtEnd = !term.holdsAtEnd;
    return remember(this.#known, `not${term.id}`, () => ({ id: this.#nextId, holdsAtEnd, kind: "not", term }));
  }

  #join(kind: "and" | "or", parts: readonly Formula[]): Formula {
    const neutral = kind === "and" ? TRUE : FALSE;
    const decisive = this.#not(neutral);
    if (parts.includes(decisive)) return decisive;
    const counting = parts.filter((it) => it !== neutral);
    if (counting.length < 2) return counting[0] ?? neutral;
    const flat = counting.flatMap((it) => (it.kind === kind ? it.terms : it));
    this.#budget.spend(10 + 2 * flat.length);
    const terms = [...new Set(flat)].sort((a, b) => a.id - b.id);
    if (terms.length === 1) return terms[0];
    return remember(this.#known, kind + terms.map((it) => it.id).join(), () => {
      const holdsAtEnd = terms[kind === "and" ? "every" : "some"]((it) => it.holdsAtEnd);
      return { id: this.#nextId, holdsAtEnd, kind, terms };
    });
  }
}

/** The strings in which the regular expression finds a match. */
export function regexDfa(source: string, budget: Budget): Dfa {
  const { start, sets, hasBoundaries } = parseRegex(source, budget);
  const formulas = new Formulas(budget);
  return buildDfa(
    alphabetOf(sets, budget),
    {
      start: formulas.from(start, "nothing"),
      step(formula, codePoint) {
        const next = formulas.derive(formula, codePoint, hasBoundaries && has(WORD, codePoint) ? "word" : "other");
        return next === FALSE ? undefined : next;
      },
      accepts: (formula) => formula.holdsAtEnd,
      key: (formula) => formula.id,
    },
    budget,
  );
}
