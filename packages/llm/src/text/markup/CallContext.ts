import type { Cursor } from "./Cursor.ts";
import type { Write } from "./looseJson.ts";

/** What the reader of one call is given. It returns whether the call was whole. */
export interface CallContext {
  readonly cursor: Cursor;
  /** Whether the call stands where it may be a mere quotation, so that nothing doubtful is read in its favour. */
  readonly isDoubted: boolean;
  /** Whether a call may have this name here. */
  accepts(name: string): boolean;
  /** The JSON Schema of a tool's arguments. */
  parametersOf(name: string): unknown;
  /** Once it is plain that a call has begun. */
  begin(name: string): void;
  /** Takes the arguments' JSON but for the last brace, so that half a call can never be parsed and run. */
  readonly write: Write;
}
