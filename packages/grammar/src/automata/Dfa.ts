import { type Budget, LIMITS, refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import { type CharSet, CODE_POINTS, has, lastAtMost } from "./CharSet.ts";

/** The code points, sorted into classes that an automaton does not tell apart. */
export interface Alphabet {
  /** Where each range of code points starts. */
  readonly starts: Int32Array;
  /** Each range's class. */
  readonly classOf: Int32Array;
  /** One code point of each class. */
  readonly examples: Int32Array;
}

/** A deterministic automaton over code points that starts in state 0. Every state leads to an accepting one. */
export interface Dfa extends Alphabet {
  /** `[states, classes]`: the next state, or `DEAD`. */
  readonly next: Int32Array;
  /** For each state, the fewest characters to acceptance. An automaton that accepts nothing has no states. */
  readonly distance: Int32Array;
}

export const DEAD = -1;

/** An automaton by its rules. States with the same key are one. */
export interface Machine<State> {
  readonly start: State;
  step(state: State, codePoint: number): State | undefined;
  accepts(state: State): boolean;
  key(state: State): number | string;
}

function partition(bounds: readonly number[], signature: (codePoint: number) => string): Alphabet {
  const starts = Int32Array.from(new Set([0, ...bounds].filter((it) => it < CODE_POINTS))).sort();
  const classes = new Map<string, number>();
  const examples: number[] = [];
  const classOf = starts.map((start) => remember(classes, signature(start), () => examples.push(start) - 1));
  return { starts, classOf, examples: Int32Array.from(examples) };
}

export function alphabetOf(sets: readonly CharSet[], budget: Budget): Alphabet {
  const distinct = [...new Map(sets.map((set) => [set.join(), set])).values()];
  return partition(distinct.flat(), (codePoint) => {
    budget.spend(distinct.length);
    return distinct.map((set) => (has(set, codePoint) ? 1 : 0)).join("");
  });
}

function classAt(alphabet: Alphabet, codePoint: number): number {
  return alphabet.classOf[lastAtMost(alphabet.starts, codePoint)];
}

export function step(dfa: Dfa, state: number, codePoint: number): number {
  return state === DEAD ? DEAD : dfa.next[state * dfa.examples.length + classAt(dfa, codePoint)];
}

export function startOf(dfa: Dfa): number {
  return dfa.distance.length > 0 ? 0 : DEAD;
}

export function accepts(dfa: Dfa, text: string): boolean {
  let state = startOf(dfa);
  for (const character of text) state = step(dfa, state, character.codePointAt(0) as number);
  return dfa.distance[state] === 0;
}

/** Drops the states from which nothing is accepted. */
function trim(alphabet: Alphabet, next: readonly number[], accepting: readonly boolean[]): Dfa {
  const classes = alphabet.examples.length;
  const sources = accepting.map((): number[] => []);
  for (let at = 0; at < next.length; at++) if (next[at] !== DEAD) sources[next[at]].push(Math.floor(at / classes));
  const distance = accepting.map((it): number => (it ? 0 : DEAD));
  const queue = [...distance.keys()].filter((state) => accepting[state]);
  for (const state of queue) {
    for (const source of sources[state]) {
      if (distance[source] !== DEAD) continue;
      distance[source] = distance[state] + 1;
      queue.push(source);
    }
  }
  const kept = Int32Array.from(queue).sort();
  const renamed = new Int32Array(accepting.length).fill(DEAD);
  for (const [index, state] of kept.entries()) renamed[state] = index;
  return {
    ...alphabet,
    next: new Int32Array(kept.length * classes).map((_, at) => {
      const target = next[kept[Math.floor(at / classes)] * classes + (at % classes)];
      return target === DEAD ? DEAD : renamed[target];
    }),
    distance: kept.map((state) => distance[state]),
  };
}

export function buildDfa<State>(alphabet: Alphabet, machine: Machine<State>, budget: Budget): Dfa {
  const states = [machine.start];
  const numbers = new Map([[machine.key(machine.start), 0]]);
  const next: number[] = [];
  for (const state of states) {
    if (states.length > LIMITS.states) throw refusal(`it takes more than the limit of ${LIMITS.states} states`);
    budget.spend(5 + 2 * alphabet.examples.length);
    for (const codePoint of alphabet.examples) {
      const target = machine.step(state, codePoint);
      next.push(target === undefined ? DEAD : remember(numbers, machine.key(target), () => states.push(target) - 1));
    }
  }
  return trim(alphabet, next, states.map(machine.accepts));
}

/** The strings of `a` that `b` accepts too, or else those that it does not. */
export function combine(a: Dfa, operator: "and" | "butNot", b: Dfa, budget: Budget): Dfa {
  budget.spend(5 * (a.starts.length + b.starts.length));
  const alphabet = partition([...a.starts, ...b.starts], (it) => `${classAt(a, it)},${classAt(b, it)}`);
  const needsBoth = operator === "and";
  const machine: Machine<readonly [number, number]> = {
    start: [startOf(a), startOf(b)],
    step([inA, inB], codePoint) {
      const pair = [step(a, inA, codePoint), step(b, inB, codePoint)] as const;
      return pair[0] === DEAD || (needsBoth && pair[1] === DEAD) ? undefined : pair;
    },
    accepts: ([inA, inB]) => a.distance[inA] === 0 && (b.distance[inB] === 0) === needsBoth,
    key: ([inA, inB]) => inA * (b.distance.length + 1) + inB,
  };
  return buildDfa(alphabet, machine, budget);
}
