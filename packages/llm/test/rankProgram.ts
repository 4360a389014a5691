// What each rank does in the tests of tensor parallelism: on threads here, and over NCCL in tools/gpu.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { type LoadModelOptions, loadModel, type RankGroup } from "../dist/index.js";

const FOLDER = fileURLToPath(new URL("fixtures/qwen-chat", import.meta.url));
const CHATS: { ids: number[]; greedy: number[]; steps: number }[] = JSON.parse(
  readFileSync(`${FOLDER}/expected.json`, "utf8"),
);

/** Rank 0 asks the chats numbered `which` at once, and expects one rank's replies. `meanwhile` runs beside a follower. */
export async function chatOnRanks(
  communicator: RankGroup,
  {
    which = [...CHATS.keys()],
    folder = FOLDER,
    meanwhile,
    ...options
  }: LoadModelOptions & { which?: number[]; folder?: string; meanwhile?: () => void } = {},
): Promise<void> {
  const model = await loadModel(folder, { communicator, maxContext: 256, maxRequests: which.length, ...options });
  try {
    meanwhile?.();
    if (communicator.rank > 0) {
      await assert.rejects(model.generate({ ids: [1] }), /only rank 0 takes requests/);
      return await model.follow();
    }
    const chats = which.map((n) => CHATS[n]);
    const replies = await Promise.all(chats.map(({ ids }) => model.generate({ ids, temperature: 0 })));
    for (const [n, { ids, usage }] of replies.entries()) {
      assert.deepEqual(ids, chats[n].greedy);
      assert(Math.abs(usage.steps - chats[n].steps) <= 2, `${usage.steps} steps, and not ${chats[n].steps}`);
    }
  } finally {
    model.dispose();
  }
}
