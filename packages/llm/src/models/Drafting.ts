import type { DecoderConfig } from "./DecoderConfig.ts";

export const MOST_DRAFTS = 7;

/** Where draft tokens come from, and how many a step verifies. */
export interface Drafting {
  /** The most for one sequence. */
  readonly drafts: number;
  /** Whether the MTP head makes them. Otherwise they go on from a repeat in the sequence's own text. */
  readonly hasDraftHead: boolean;
  /** Whether the engine chooses each step's depth, up to `drafts`. */
  readonly choosesDepth: boolean;
}

/** Without `names`, the checkpoint is not at hand, and counts as having the head that its config allows. */
export function draftingOf({ canDraft }: DecoderConfig, names?: readonly string[], asked?: number): Drafting {
  const hasHead = canDraft && (names?.some((name) => name.startsWith("mtp.")) ?? true);
  return { drafts: asked ?? MOST_DRAFTS, hasDraftHead: hasHead && asked !== 0, choosesDepth: asked === undefined };
}
