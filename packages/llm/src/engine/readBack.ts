import { scope } from "@warpfuse/core";
import { logProbabilities } from "@warpfuse/ops";
import type { Stepped } from "./Machine.ts";
import type { Made, Row } from "./Pass.ts";

/** Queues the reads of a pass's results at once, so that the next pass may write over them. */
export async function readBack({ tokens, logits }: Stepped, rows: readonly Row[]): Promise<Made> {
  const most = Math.max(...rows.map(({ logprobs = -1 }) => logprobs));
  if (most < 0) return { tokens: await tokens.toArray() };
  const top = Math.min(most, logits.shape[1]);
  const reads: Promise<ArrayLike<number>>[] = [];
  scope(() => {
    const { chosen, ids, values } = logProbabilities({ logits, tokens: tokens.reshape([-1]) }, { top });
    reads.push(...[tokens, chosen, ids, values].map((it) => it.toArray()));
  });
  const [made, chosen, ids, values] = await Promise.all(reads);
  return {
    tokens: made,
    logprobAt: (index, count) => ({
      id: made[index],
      logprob: chosen[index],
      top: Array.from({ length: Math.min(count, top) }, (_, k) => ({
        id: ids[index * top + k],
        logprob: values[index * top + k],
      })),
    }),
  };
}
