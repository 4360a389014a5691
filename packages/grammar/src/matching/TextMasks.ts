import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { CODE_POINTS, lastAtMost } from "../automata/CharSet.ts";
import { DEAD, type Dfa } from "../automata/Dfa.ts";
import { addMask, setBits } from "../vocabulary/masks.ts";
import { MOST_CHARACTERS, type Slice, type TokenIndex } from "../vocabulary/TokenIndex.ts";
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

/** The same for places that allow the same tokens of up to `longest` characters, which reach no farther bound. */
function keyOf({ lexeme, farthest }: TextReader, { state, length, partial }: TextPlace, longest: number): string {
  const lacking = Math.min(Math.max(lexeme.minLength - length, 0), longest + 1);
  const room = lexeme.maxLength - length > longest + farthest ? "" : lexeme.maxLength - length;
  return `${lexeme.language.id} ${lexeme.encoding} ${lexeme.closer} ${state} ${partial} ${lacking} ${room}`;
}

interface Walked {
  readonly ids: number[];
  readonly exits: number[];
}

/** Tries each token of these tries. */
function walk(tries: readonly TokenTrie[], reader: TextReader, place: TextPlace, allowance: Allowance): Walked {
  const found: Walked = { ids: [], exits: [] };
  for (const trie of tries) allowance.spend(walkBelow(trie, 0, reader, place, found));
  return found;
}

/** Gives the number of nodes that it tried. */
function walkBelow(trie: TokenTrie, parent: number, reader: TextReader, place: TextPlace, found: Walked): number {
  const { bytes, ends } = trie;
  const { state, length, partial } = place;
  let tried = 0;
  for (let node = parent + 1; node < ends[parent]; node = ends[node], tried++) {
    if (reader.closes(state, length, partial, bytes[node])) found.exits.push(node);
    if (!reader.read(state, length, partial, bytes[node])) continue;
    collectTokens(trie, node, found.ids);
    if (ends[node] > node + 1) tried += walkBelow(trie, node, reader, reader, found);
  }
  return tried;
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
    const { rest, longestToken } = this.#index;
    return this.#cached(`all ${keyOf(reader, place, longestToken)}`, () => {
      // The slices' tokens are short, so more places agree on them.
      const sliced = this.#cached(`sliced ${keyOf(reader, place, MOST_CHARACTERS)}`, () =>
        this.#ofSlices(reader, place, allowance),
      );
      const found = walk([rest], reader, place, allowance);
      if (sliced.isDense) return this.#assemble([sliced.inside], found);
      return this.#assemble([], { ...found, ids: [...sliced.inside, ...found.ids] });
    });
  }

  #cached(key: string, find: () => TextMask): TextMask {
    let mask = this.#cache.get(key);
    if (!mask) {
      mask = find();
      this.#cache.set(key, mask);
    }
    return mask;
  }

  #ofSlices(reader: TextReader, place: TextPlace, allowance: Allowance): TextMask {
    const { slices, silent } = this.#index;
    const whole = reader.lexeme.encoding === "free" ? [silent] : [];
    const classes = this.#classesOf(reader.lexeme.language);
    const mixed: TokenTrie[] = [];
    for (const [i, slice] of slices.entries()) {
      const length = place.partial === 0 ? takenLength(reader, place, slice, classes[i], allowance) : undefined;
      if (length === undefined) mixed.push(slice.trie);
      else if (length > 0) whole.push(slice.upTo[length - 1]);
    }
    allowance.spend((whole.length * silent.length) / 8);
    return this.#assemble(whole, walk(mixed, reader, place, allowance));
  }

  #assemble(masks: readonly Int32Array[], found: Walked): TextMask {
    const words = this.#index.silent.length;
    const isDense = masks.length > 0 || found.ids.length > words / 8;
    const inside = isDense ? (masks[0]?.slice() ?? new Int32Array(words)) : new Int32Array(found.ids);
    for (const it of masks.slice(1)) addMask(inside, it);
    if (isDense) setBits(inside, found.ids);
    const exits = new Int32Array(found.exits);
    return { inside, isDense, exits, exitsId: createHash("sha256").update(exits).digest("base64") };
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
function takenLength(
  reader: TextReader,
  place: TextPlace,
  slice: Slice,
  classes: number[][],
  allowance: Allowance,
): number | undefined {
  const { language, maxLength } = reader.lexeme;
  const { next, distance, examples } = language;
  let states = new Set([place.state]);
  for (let length = 0; length < slice.upTo.length; length++) {
    const reached = new Set<number>();
    const characterClasses = classes[length === 0 ? 0 : 1];
    let isRefused = false;
    allowance.spend(10 + states.size * characterClasses.length);
    for (const state of states) {
      for (const characterClass of characterClasses) {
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
