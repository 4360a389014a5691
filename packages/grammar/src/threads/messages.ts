import type { OverBudget } from "../limits.ts";
import type { Program } from "../program/Program.ts";
import type { PackedVocabulary } from "../vocabulary/packVocabulary.ts";

export interface CompileTask {
  /** The constraint. */
  readonly json: string;
  readonly missingBytes: readonly number[];
  readonly steps: number;
}

export type Task = CompileTask | PackedVocabulary;

export type Compiled =
  { readonly program: Program } | { readonly refusal: string; readonly outOf?: OverBudget["unit"] };
