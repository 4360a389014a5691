// What each rank does in the tests of tensor parallelism: on threads here, and over NCCL in tools/gpu.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { relativeError } from "@warpfuse/core/kit";
import { BatchingEngine } from "../dist/engine/BatchingEngine.js";
import type { Job } from "../dist/engine/Engine.js";
import { type LoadModelOptions, loadModel, type RankGroup } from "../dist/index.js";
import { grammarOf } from "./grammars.ts";
import { GREEDY, openRunner } from "./passes.ts";
import { expectChat, visionCase } from "./pictureChats.ts";

const FOLDER = fileURLToPath(new URL("fixtures/qwen-chat", import.meta.url));
const CHATS: { ids: number[]; greedy: number[]; steps: number }[] = JSON.parse(
  readFileSync(`${FOLDER}/expected.json`, "utf8"),
);

/**
 * Rank 0 asks the chats numbered `which` at once, and expects one rank's replies. `meanwhile` runs beside a follower.
 */
export async function chatOnRanks(
  communicator: RankGroup,
  {
    which = [...CHATS.keys()],
    folder = FOLDER,
    meanwhile,
    ...options
  }: LoadModelOptions & { which?: number[]; folder?: string; meanwhile?: () => void } = {},
): Promise<void> {
  const model = await loadModel(folder, {
    communicator,
    maxContext: 256,
    maxRequests: which.length,
    drafts: 3,
    ...options,
  });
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

/** Rank 0 expects logits within 3% of `want`. */
export async function scoreOnRanks(
  communicator: RankGroup,
  { folder, ids, want }: { folder: string; ids: number[]; want: Float32Array },
): Promise<void> {
  const model = await loadModel(folder, { communicator, maxContext: 64, maxRequests: 1 });
  try {
    if (communicator.rank > 0) return await model.follow();
    const logits = await model.logits(ids);
    const error = await relativeError(logits, logits.device.tensor(want, logits.shape, "float32"));
    assert(error < 0.03, `the logits are ${error} off`);
  } finally {
    model.dispose();
  }
}

/** Rank 0 expects transformers' reply to two pictures, whose pixels the others get from it. */
export async function seeOnRanks(
  communicator: RankGroup,
  { folder, seenCase }: Record<"folder" | "seenCase", string>,
): Promise<void> {
  const model = await loadModel(folder, { communicator, maxContext: 128, maxRequests: 1, drafts: 3 });
  try {
    if (communicator.rank > 0) return await model.follow();
    await expectChat(model, await visionCase(seenCase), "two");
  } finally {
    model.dispose();
  }
}

/** Rank 0 alone has the token masks. The others must take its tokens, or their part of each later step is wrong. */
export async function constrainOnRanks(communicator: RankGroup): Promise<void> {
  const runner = await openRunner(FOLDER, {
    communicator,
    device: communicator.device,
    maxContext: 256,
    maxRequests: 2,
  });
  const engine = new BatchingEngine(runner, 2);
  async function replyTo(prompt: number[], more: Partial<Job>, onPass = (): void => {}): Promise<number[]> {
    const reply: number[] = [];
    await engine.run({ prompt, maxTokens: 12, endTokens: new Set(), sampling: GREEDY, ...more }, ({ tokens }) => {
      reply.push(...tokens);
      onPass();
      return undefined;
    });
    return reply;
  }
  try {
    if (communicator.rank > 0) return await engine.follow();
    // The grammar turns one chat's prompt into another chat, whose reply then follows freely.
    const { ids, greedy } = CHATS[1];
    const forced = ids.slice(3);
    const grammar = grammarOf((reply, token) => (forced[reply.length] ?? token) === token);
    const open = runner.open.bind(runner);
    runner.open = (pass) => {
      // The first pass waits for its masks for longer than a heartbeat.
      runner.open = open;
      const step = open(pass);
      return { ...step, drafts: setTimeout(1200).then(() => step.drafts) };
    };
    // The second prompt comes into a masked pass of the first reply.
    let second: Promise<number[]> | undefined;
    const first = await replyTo(ids.slice(0, 3), { grammar, maxTokens: forced.length + 12 }, () => {
      second ??= replyTo(CHATS[0].ids, { promptLogprobs: 1, logitBias: new Map([[400, -1]]) });
    });
    const replies = [first, await second];
    assert.deepEqual(replies, [[...forced, ...greedy.slice(0, 12)], CHATS[0].greedy.slice(0, 12)]);
    // This disposal comes between the halves of a step.
    await assert.rejects(
      replyTo(ids, { grammar }, () => engine.dispose()),
      /the model is disposed/,
    );
  } finally {
    engine.dispose();
  }
}
