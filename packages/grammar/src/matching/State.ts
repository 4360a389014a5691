import type { TextPlace, TextReader } from "./TextReader.ts";

/** A running rule. Callers that began the same rule at the same byte share one, so alternatives never multiply. */
export interface Frame {
  readonly id: number;
  readonly callers: readonly Thread[];
  /** How many arrays and objects are open. */
  readonly depth: number;
}

export interface Thread {
  readonly address: number;
  readonly count: number;
  readonly frame: Frame;
}

export interface TextThread extends TextPlace {
  readonly reader: TextReader;
  readonly frame: Frame;
}

/** Threads that wait for a byte or for the end. Equal sets are one object, which keeps what is found out about them. */
export interface Waiting {
  readonly threads: readonly Thread[];
  readonly canEnd: boolean;
  /** For each byte that they take: the threads that go on, until the state that these make is known. */
  edges: Map<number, Thread[] | State> | undefined;
  /** The tokens that they allow. */
  tokens: Int32Array | undefined;
}

/** A place in a reply. It never changes. */
export interface State {
  readonly waiting: Waiting | undefined;
  readonly texts: readonly TextThread[];
}

export function canEnd({ waiting, texts }: State): boolean {
  return waiting?.canEnd === true || texts.some((it) => it.reader.lexeme.mayEnd);
}
