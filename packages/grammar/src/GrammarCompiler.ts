import { WarpfuseError } from "@warpfuse/core";
import { expectKeys, expectMethodArguments, expectSignal } from "@warpfuse/core/kit";
import { LRUCache } from "lru-cache";
import type { Constraint } from "./Constraint.ts";
import { LIMITS, refusal } from "./limits.ts";
import type { Grammar } from "./Matcher.ts";
import { ReplyMatcher } from "./matching/ReplyMatcher.ts";
import { StateMemory } from "./matching/StateMemory.ts";
import { TextMasks } from "./matching/TextMasks.ts";
import { type Shared, TokenAutomaton } from "./matching/TokenAutomaton.ts";
import type { Program } from "./program/Program.ts";
import { remember } from "./remember.ts";
import { serializeConstraint } from "./serializeConstraint.ts";
import type { Compiled } from "./threads/messages.ts";
import { TaskThread } from "./threads/TaskThread.ts";
import { maskWords } from "./vocabulary/masks.ts";
import { type PackedVocabulary, packVocabulary } from "./vocabulary/packVocabulary.ts";
import type { TokenIndex } from "./vocabulary/TokenIndex.ts";
import type { Vocabulary } from "./vocabulary/Vocabulary.ts";

/** A constraint that takes more starts again on a second thread, so that usual ones do not queue behind it. */
const USUAL_STEPS = 2_000_000;
const CACHE_BYTES = 64 * 2 ** 20;

type Outcome = { readonly automaton: TokenAutomaton; readonly bytes: number } | { readonly refusal: string };

/** A compilation under way, which callers of the same constraint share. */
interface Pending {
  readonly outcome: Promise<Outcome>;
  readonly signals: (AbortSignal | undefined)[];
}

async function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let onAbort = (): void => {};
  try {
    return await new Promise((resolve, reject) => {
      onAbort = () => reject(signal?.reason);
      signal?.addEventListener("abort", onAbort);
      promise.then(resolve, reject);
    });
  } finally {
    signal?.removeEventListener("abort", onAbort);
  }
}

function bytesOf({ code, lexemes }: Program): number {
  return lexemes.reduce(
    (sum, it) => sum + 2048 + it.language.next.byteLength + 2 * it.language.starts.byteLength,
    code.byteLength,
  );
}

/** Compiles constraints for one vocabulary, on other threads, and keeps the results. Make one for each model. */
export class GrammarCompiler implements Disposable {
  /** The length of a mask. */
  readonly maskWords: number;
  readonly #vocabulary: PackedVocabulary;
  readonly #disposal = new AbortController();
  readonly #usualThread = new TaskThread(this.#disposal.signal);
  readonly #slowThread = new TaskThread(this.#disposal.signal);
  readonly #memory = new StateMemory();
  readonly #pending = new Map<string, Pending>();
  readonly #outcomes = new LRUCache<string, Outcome>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (it, json) => 4096 + 2 * json.length + ("bytes" in it ? it.bytes : 0),
    dispose: (it) => "automaton" in it && this.#memory.release(it.automaton),
  });
  #shared: Promise<Shared> | undefined;

  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = packVocabulary(vocabulary);
    this.maskWords = maskWords(this.#vocabulary.size);
  }

  /** What cannot be enforced is refused with `ERR_ARGUMENT`, by the name of its keyword or its limit. */
  async compile(constraint: Constraint, options: { readonly signal?: AbortSignal | undefined } = {}): Promise<Grammar> {
    expectMethodArguments("compile", arguments, 2);
    expectKeys("options", options as unknown, ["signal"]);
    const { signal } = options;
    expectSignal(signal);
    signal?.throwIfAborted();
    this.#disposal.signal.throwIfAborted();
    const json = serializeConstraint(constraint);
    const outcome = this.#outcomes.get(json) ?? (await unlessAborted(this.#join(json, signal), signal));
    if ("refusal" in outcome) throw refusal(outcome.refusal);
    return { matcher: () => new ReplyMatcher(outcome.automaton) };
  }

  /** Ends the threads, and fails the compilations under way. Grammars that were compiled keep working. */
  dispose(): void {
    this.#disposal.abort(new WarpfuseError("ERR_DISPOSED", "the grammar compiler was disposed"));
    this.#outcomes.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #join(json: string, signal: AbortSignal | undefined): Promise<Outcome> {
    const { outcome, signals } = remember(this.#pending, json, () => {
      const signals: Pending["signals"] = [];
      return { outcome: this.#compile(json, signals).finally(() => this.#pending.delete(json)), signals };
    });
    signals.push(signal);
    return outcome;
  }

  async #compile(json: string, signals: Pending["signals"]): Promise<Outcome> {
    const { missingBytes } = this.#vocabulary;
    const expectCaller = (): void => {
      if (signals.every((it) => it?.aborted)) throw signals[0]?.reason;
    };
    const compileOn = (thread: TaskThread, steps: number): Promise<Compiled> =>
      thread.run({ json, missingBytes, steps }, expectCaller);
    this.#shared ??= this.#share();
    const [shared, firstTry] = await Promise.all([this.#shared, compileOn(this.#usualThread, USUAL_STEPS)]);
    const isSlow = "refusal" in firstTry && firstTry.outOf !== undefined;
    const compiled = isSlow ? await compileOn(this.#slowThread, LIMITS.steps) : firstTry;
    // It may go better when the machine is less busy.
    if ("refusal" in compiled && compiled.outOf === "seconds") return compiled;
    const outcome =
      "refusal" in compiled
        ? compiled
        : { automaton: new TokenAutomaton(compiled.program, shared), bytes: bytesOf(compiled.program) };
    this.#outcomes.set(json, outcome);
    return outcome;
  }

  async #share(): Promise<Shared> {
    const index = await this.#slowThread.run<TokenIndex>(this.#vocabulary);
    return { vocabulary: this.#vocabulary, index, textMasks: new TextMasks(index), memory: this.#memory };
  }
}
