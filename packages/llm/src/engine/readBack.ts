// Each function here queues its reads before it returns, so later work may write over the tensors.
import { scope, type Tensor } from "@warpfuse/core";
import { logProbabilities } from "@warpfuse/ops";
import { uploadIndices } from "../models/Batch.ts";
import type { TokenLogprob } from "./Engine.ts";
import { CURSOR, type Indices, type Machine } from "./Machine.ts";
import { type DraftsAt, type Pass, type PassOutput, sampledRowsOf } from "./Pass.ts";

type LogprobAt = NonNullable<PassOutput["logprobAt"]>;

async function readLogprobs(logits: Tensor<"float32">, tokens: Indices, mostTop: number): Promise<LogprobAt> {
  const top = Math.min(mostTop, logits.shape[1]);
  const reads: Promise<ArrayLike<number>>[] = [];
  scope(() => {
    const { chosen, ids, values } = logProbabilities({ logits, tokens }, { top });
    reads.push(...[tokens, chosen, ids, values].map((it) => it.toArray()));
  });
  const [chosenIds, chosen, ids, values] = await Promise.all(reads);
  return (index, count) => ({
    id: chosenIds[index],
    logprob: chosen[index],
    top: Array.from({ length: Math.min(count, top) }, (_, k) => ({
      id: ids[index * top + k],
      logprob: values[index * top + k],
    })),
  });
}

/** What a pass has just left in the machine. */
export async function readTokens(machine: Machine, pass: Pass): Promise<PassOutput> {
  const rows = sampledRowsOf(pass);
  const count = rows.length + pass.rows.length * pass.depth;
  const mostTop = Math.max(...rows.map(({ logprobs = -1 }) => logprobs));
  const reads = scope(() => {
    const tokens = machine.tokens.narrow(0, 0, count);
    const logprobs = mostTop < 0 ? undefined : readLogprobs(machine.logits.narrow(0, 0, count), tokens, mostTop);
    return [tokens.toArray(), logprobs] as const;
  });
  const [tokens, logprobAt] = await Promise.all(reads);
  return { tokens, logprobAt };
}

/** The log probability of each of `ids` in its row of logits. A last id of -1 is left out. Use it in a scope. */
export async function readPromptLogprobs(
  logits: Tensor<"float32">,
  ids: readonly number[],
  top: number,
): Promise<TokenLogprob[]> {
  const logprobAt = await readLogprobs(logits, uploadIndices(logits.device, ids), top);
  return ids.filter((id) => id >= 0).map((_, index) => logprobAt(index, top));
}

export async function readDrafts(cursors: Indices, depth: number): Promise<DraftsAt> {
  const [, columns] = cursors.shape;
  const values = await cursors.toArray();
  return (slot) => [...values.subarray(slot * columns + CURSOR.drafts, slot * columns + CURSOR.drafts + depth)];
}
