import type { Program } from "../program/Program.ts";
import { remember } from "../remember.ts";
import { addMask, setBits } from "../vocabulary/masks.ts";
import type { PackedVocabulary } from "../vocabulary/packVocabulary.ts";
import type { TokenIndex } from "../vocabulary/TokenIndex.ts";
import { collectTokens, type TokenTrie } from "../vocabulary/TokenTrie.ts";
import type { Allowance } from "./Allowance.ts";
import { Automaton } from "./Automaton.ts";
import { canEnd, type Frame, type State, type Waiting } from "./State.ts";
import type { StateMemory } from "./StateMemory.ts";
import type { TextMask, TextMasks } from "./TextMasks.ts";

/** What the grammars of one vocabulary share. */
export interface Shared {
  readonly vocabulary: PackedVocabulary;
  readonly index: TokenIndex;
  readonly textMasks: TextMasks;
  readonly memory: StateMemory;
}

const STOPPED: State = {
  waiting: { threads: [], canEnd: true, edges: undefined, tokens: new Int32Array() },
  texts: [],
};
/** About what V8 takes for a small typed array. */
const ARRAY_BYTES = 250;

/** A program's automaton, taken from bytes to tokens. */
export class TokenAutomaton {
  readonly vocabulary: PackedVocabulary;
  readonly #shared: Shared;
  readonly #bytes: Automaton;
  /** The tokens that close a lexeme and go on after it, by its frame and its exits. */
  readonly #leaving = new Map<Frame, Map<string, Int32Array>>();

  constructor(program: Program, shared: Shared) {
    this.vocabulary = shared.vocabulary;
    this.#shared = shared;
    this.#bytes = new Automaton(program, (bytes) => shared.memory.add(this, bytes));
  }

  forget(): void {
    this.#bytes.forget();
    this.#leaving.clear();
  }

  start(allowance: Allowance): State {
    return this.#bytes.start(allowance);
  }

  /** The state after a token, unless it is refused. */
  step(state: State, token: number, allowance: Allowance): State | undefined {
    const { bytes, offsets, stopTokens } = this.vocabulary;
    this.#shared.memory.trim();
    if (offsets[token] === offsets[token + 1]) {
      if (stopTokens.includes(token)) return canEnd(state) ? STOPPED : undefined;
      return state.texts.some((it) => it.reader.lexeme.encoding === "free") ? state : undefined;
    }
    let next: State | undefined = state;
    for (let at = offsets[token]; next && at < offsets[token + 1]; at++)
      next = this.#bytes.step(next, bytes[at], allowance);
    return next;
  }

  fillMask(state: State, mask: Int32Array, allowance: Allowance): void {
    this.#shared.memory.trim();
    const textMasks = state.texts.map((it) => this.#shared.textMasks.at(it.reader, it, allowance));
    const base = textMasks.find((it) => it.isDense);
    if (base) mask.set(base.inside);
    else mask.fill(0);
    for (const [i, it] of textMasks.entries()) {
      if (it !== base) {
        allowance.spend(it.inside.length / 8);
        (it.isDense ? addMask : setBits)(mask, it.inside);
      }
      if (it.exits.length > 0) setBits(mask, this.#leavingTokens(state.texts[i].frame, it, allowance));
    }
    if (state.waiting) setBits(mask, state.waiting.tokens ?? this.#waitingTokens(state.waiting, allowance));
    if (canEnd(state)) setBits(mask, this.vocabulary.stopTokens);
  }

  #waitingTokens(waiting: Waiting, allowance: Allowance): Int32Array {
    const { slices, rest } = this.#shared.index;
    const ids: number[] = [];
    for (const trie of [rest, ...slices.map((it) => it.trie)])
      this.#walk(trie, 0, { waiting, texts: [] }, ids, allowance);
    waiting.tokens = this.#keep(ids);
    return waiting.tokens;
  }

  #leavingTokens(frame: Frame, { exits, exitsId }: TextMask, allowance: Allowance): Int32Array {
    const known = remember(this.#leaving, frame, () => new Map<string, Int32Array>());
    return remember(known, exitsId, () => {
      const { rest } = this.#shared.index;
      const after = this.#bytes.afterReturn(frame, allowance);
      const ids: number[] = [];
      for (const node of exits) {
        collectTokens(rest, node, ids);
        this.#walk(rest, node, after, ids, allowance);
      }
      return this.#keep(ids);
    });
  }

  #walk(trie: TokenTrie, parent: number, state: State, ids: number[], allowance: Allowance): void {
    const { bytes, ends } = trie;
    for (let node = parent + 1; node < ends[parent]; node = ends[node]) {
      allowance.spend(1);
      const next = this.#bytes.step(state, bytes[node], allowance);
      if (!next) continue;
      collectTokens(trie, node, ids);
      this.#walk(trie, node, next, ids, allowance);
    }
  }

  #keep(ids: readonly number[]): Int32Array {
    this.#shared.memory.add(this, ARRAY_BYTES + 4 * ids.length);
    return new Int32Array(ids);
  }
}
