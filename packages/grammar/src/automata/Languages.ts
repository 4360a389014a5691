import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Budget } from "../limits.ts";
import { remember } from "../remember.ts";
import { alphabetOf, buildDfa, combine, DEAD, type Dfa, startOf } from "./Dfa.ts";
import type { NumberRange } from "./NumberRange.ts";
import { numberDfa, scientificPattern } from "./numberDfa.ts";
import { regexDfa } from "./regexDfa.ts";

/** An automaton, with a digest of how it was made. */
export interface Language extends Dfa {
  readonly id: string;
}

/** The strings of a language that have so many code points. It is not empty, and reading it meets no dead end. */
export interface Strings {
  readonly language: Language;
  readonly minLength: number;
  readonly maxLength: number;
}

/** Most schemas share their formats and bounds, so automata outlive a compilation. */
const kept = new LRUCache<string, Language>({
  maxSize: 32 * 2 ** 20,
  sizeCalculation: (it) => 1024 + it.next.byteLength + it.distance.byteLength + 2 * it.starts.byteLength,
});

export function escapeRegex(text: string): string {
  return text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");
}

/** Whether a string may both end and go on at any place. */
function isEndless({ next, distance, examples }: Dfa): boolean {
  const row = (state: number): Int32Array => next.subarray(state * examples.length, (state + 1) * examples.length);
  return distance.every((it, state) => it === 0 && row(state).some((target) => target !== DEAD));
}

/** Makes regular languages within one compilation's budget. */
export class Languages {
  readonly #made = new Map<string, Language>();
  readonly #budget: Budget;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  matching(pattern: string): Language {
    return this.#make(`regex ${pattern}`, () => regexDfa(pattern, this.#budget));
  }

  both(a: Language, b: Language): Language {
    return a.id === b.id ? a : this.#make(`and ${a.id} ${b.id}`, () => combine(a, "and", b, this.#budget));
  }

  without(a: Language, b: Language): Language {
    return this.#make(`butNot ${a.id} ${b.id}`, () => combine(a, "butNot", b, this.#budget));
  }

  /** The spellings of the numbers in a range. There is no language if there is no number. */
  numbers(range: NumberRange): Language[] {
    const recipe = `${range.least} ${range.most} ${range.divisors}`;
    const spellings = [this.#make(`plain ${recipe}`, () => numberDfa(range, this.#budget))];
    if (range.divisors.length === 0) spellings.push(this.matching(scientificPattern(range)));
    return spellings.filter((it) => startOf(it) !== DEAD);
  }

  /** Undefined if the language has no string of such a length. */
  strings(language: Language, minLength: number, maxLength: number): Strings | undefined {
    if (startOf(language) === DEAD || Math.max(minLength, language.distance[0]) > maxLength) return undefined;
    if (minLength <= language.distance[0]) return { language, minLength: 0, maxLength };
    this.#budget.spend(language.distance.length);
    if (isEndless(language)) return { language, minLength, maxLength };
    // Counting alone could lead to where the string must end too soon, so the automaton takes the count in.
    return this.strings(this.both(language, this.#atLeast(minLength)), 0, maxLength);
  }

  #atLeast(length: number): Language {
    const machine = {
      start: 0,
      step: (count: number) => Math.min(count + 1, length),
      accepts: (count: number) => count === length,
      key: (count: number) => count,
    };
    return this.#make(`atLeast ${length}`, () => buildDfa(alphabetOf([], this.#budget), machine, this.#budget));
  }

  #make(recipe: string, build: () => Dfa): Language {
    this.#budget.spend(2 + recipe.length / 50);
    return remember(this.#made, recipe, () => {
      const id = createHash("sha256").update(recipe, "utf16le").digest("base64").slice(0, 22);
      const language = kept.get(id) ?? { ...build(), id };
      kept.set(id, language);
      return language;
    });
  }
}
