import { expectInteger, expectMethodArguments, unexpected } from "@warpfuse/core/kit";
import type { Matcher } from "../Matcher.ts";
import { maskWords } from "../vocabulary/masks.ts";
import { Allowance } from "./Allowance.ts";
import { canEnd, type State } from "./State.ts";
import type { TokenAutomaton } from "./TokenAutomaton.ts";

/** The states so far, newest first. Forks share it. */
interface History {
  readonly state: State;
  readonly tokens: number;
  readonly before: History | undefined;
}

export class ReplyMatcher implements Matcher {
  readonly #automaton: TokenAutomaton;
  readonly #allowance: Allowance;
  #history: History;

  constructor(automaton: TokenAutomaton, allowance = new Allowance(), history?: History) {
    this.#automaton = automaton;
    this.#allowance = allowance;
    this.#history = history ?? { state: automaton.start(allowance), tokens: 0, before: undefined };
  }

  get canEnd(): boolean {
    return canEnd(this.#history.state);
  }

  fillMask(mask: Uint32Array | Int32Array): void {
    const words = maskWords(this.#automaton.vocabulary.size);
    if (!(mask instanceof Uint32Array || mask instanceof Int32Array) || mask.length !== words) {
      throw unexpected("mask", `a Uint32Array or an Int32Array of ${words} words`, mask);
    }
    this.#allowance.beginCall();
    // A view of the cached masks' own type is copied into as plain memory.
    const target = mask instanceof Int32Array ? mask : new Int32Array(mask.buffer, mask.byteOffset, words);
    this.#automaton.fillMask(this.#history.state, target, this.#allowance);
  }

  accept(token: number): boolean {
    expectInteger("token", token, 0, this.#automaton.vocabulary.size - 1);
    this.#allowance.beginCall();
    const before = this.#history;
    const state = this.#automaton.step(before.state, token, this.#allowance);
    if (state) this.#history = { state, tokens: before.tokens + 1, before };
    return state !== undefined;
  }

  rollback(count: number): void {
    expectMethodArguments("rollback", arguments, 1);
    expectInteger("count", count, 0, this.#history.tokens);
    for (let i = 0; i < count; i++) this.#history = this.#history.before as History;
  }

  fork(): Matcher {
    return new ReplyMatcher(this.#automaton, this.#allowance, this.#history);
  }
}
