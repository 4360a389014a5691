import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { CODE_POINTS, lastAtMost } from "../automata/CharSet.ts";
import { DEAD, type Dfa } from "../automata/Dfa.ts";
import { addMask, setBits } from "../vocabulary/masks.ts";
import type { Slice, TokenIndex } from "../vocabulary/TokenIndex.ts";
import { collectTokens, type TokenTrie } from "../vocabulary/TokenTrie.ts";
import type { Allowance } from "./Allowance.ts";
import type { TextPlace, TextReader } from "./TextReader.ts";

/** What a place in a lexeme allows, whatever follows the lexeme. */
export interface TextMask {
  /** The tokens that stay inside the lexeme: a whole mask, or their ids if they are few. */
  readonly inside: Int32Array;
  readonly isDense: boolean;
  /** The nodes of the index's `rest` at which a token has just closed the lexeme. */
  readonly exits: Int32Array;
  /** A digest of `exits`, which many masks have in common. */
  readonly exitsId: string;
}

const CACHE_BYTES = 64 * 2 ** 20;
/** Following more states through a slice costs more than walking its trie may. */
const MOST_STATES = 64;

/** The classes of an automaton that have one of these sorted code points. */
function classesIn(codePoints: Int32Array, { starts, classOf }: Dfa): number[] {
  const isUsed = (range: number): boolean =>
    codePoints[lastAtMost(codePoints, (starts[range + 1] ?? CODE_POINTS) - 1)] >= starts[range];
  return [...new Set(classOf.filter((_, range) => isUsed(range)))];
}

/** Finds and keeps the masks of places in lexemes. All grammars of a vocabulary share them. */
export class TextMasks {
  readonly #index: TokenIndex;
  readonly #cache = new LRUCache<string, TextMask>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (it) => 600 + it.inside.byteLength + it.exits.byteLength,
  });
  /** For each slice, the classes of its first and of its later characters. */
  readonly #sliceClasses = new WeakMap<Dfa, number[][][]>();

  constructor(index: TokenIndex) {
    this.#index = index;
  }

  at(reader: TextReader, place: TextPlace, allowance: Allowance): TextMask {
    const { language, encoding, closer, minLength, maxLength } = reader.lexeme;
    // A bound that no token can reach makes no difference.
    const reach = this.#index.longestToken + 1;
    const lacking = Math.min(Math.max(minLength - place.length, 0), reach);
    const room = maxLength - place.length > reach + reader.farthest ? "" : maxLength - place.length;
    const key = `${language.id} ${encoding} ${closer} ${place.state} ${place.partial} ${lacking} ${room}`;
    let mask = this.#cache.get(key);
    if (!mask) {
      mask = this.#find(reader, place, allowance);
      this.#cache.set(key, mask);
    }
    return mask;
  }

  #find(reader: TextReader, place: TextPlace, allowance: Allowance): TextMask {
    const { slices, rest, silent } = this.#index;
    const whole = reader.lexeme.encoding === "free" ? [silent] : [];
    const ids: number[] = [];
    const exits: number[] = [];
    let visited = 0;

    function walk(trie: TokenTrie, parent: number, state: number, length: number, partial: number): void {
      const { bytes, ends } = trie;
      for (let node = parent + 1; node < ends[parent]; node = ends[node]) {
        visited++;
        if (reader.closes(state, length, partial, bytes[node])) exits.push(node);
        if (!reader.read(state, length, partial, bytes[node])) continue;
        collectTokens(trie, node, ids);
        if (ends[node] > node + 1) walk(trie, node, reader.state, reader.length, reader.partial);
      }
    }

    const classes = this.#classesOf(reader.lexeme.language);
    const walked = [rest];
    for (const [i, slice] of slices.entries()) {
      const length = place.partial === 0 ? takenLength(reader, place, slice, classes[i]) : undefined;
      if (length === undefined) walked.push(slice.trie);
      else if (length > 0) whole.push(slice.upTo[length - 1]);
    }
    for (const trie of walked) walk(trie, 0, place.state, place.length, place.partial);
    allowance.spend(visited + whole.length * silent.length);

    const isDense = whole.length > 0 || ids.length > silent.length / 8;
    const inside = isDense ? new Int32Array(silent.length) : new Int32Array(ids);
    for (const it of whole) addMask(inside, it);
    if (isDense) setBits(inside, ids);
    const exitNodes = new Int32Array(exits);
    return { inside, isDense, exits: exitNodes, exitsId: createHash("sha256").update(exitNodes).digest("base64") };
  }

  #classesOf(dfa: Dfa): number[][][] {
    const classes =
      this.#sliceClasses.get(dfa) ??
      this.#index.slices.map((it) => [classesIn(it.first, dfa), classesIn(it.later, dfa)]);
    this.#sliceClasses.set(dfa, classes);
    return classes;
  }
}

/** The length up to which a place takes every token of a slice, and past which it takes none, if there is one. */
function takenLength(reader: TextReader, place: TextPlace, slice: Slice, classes: number[][]): number | undefined {
  const { language, maxLength } = reader.lexeme;
  const { next, distance, examples } = language;
  let states = new Set([place.state]);
  for (let length = 0; length < slice.upTo.length; length++) {
    const reached = new Set<number>();
    let isRefused = false;
    for (const state of states) {
      for (const characterClass of classes[length === 0 ? 0 : 1]) {
        const target = next[state * examples.length + characterClass];
        if (target !== DEAD && place.length + length + 1 + distance[target] <= maxLength) reached.add(target);
        else isRefused = true;
      }
    }
    if (reached.size === 0) return length;
    if (isRefused || reached.size > MOST_STATES) return undefined;
    states = reached;
  }
  return slice.upTo.length;
}
