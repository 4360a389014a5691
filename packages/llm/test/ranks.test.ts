import { once } from "node:events";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { quantizeCheckpointFp8 } from "@warpfuse/float-gemm";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { afterAll, expect, test } from "vitest";
import { loadModel } from "../dist/index.js";
import { chatWithExperts, withExpertsApart } from "./experts.ts";
import { packedCase, QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";
import { visionFolder } from "./pictureFolders.ts";

/** All tests use the same threads, since loading and compiling the packages in one takes longer than its work. */
const threads = [];

// A thread ends by itself only if no model has left a timer or a port behind.
afterAll(async () => {
  const exits = threads.map((it) => once(it, "exit"));
  for (const thread of threads) thread.postMessage("end");
  expect((await Promise.all(exits)).flat()).toEqual(threads.map(() => 0));
}, 60_000);

/** For each rank 0, or its error's message. */
function onThreads(size, optionsOf) {
  const shared = new SharedArrayBuffer(2 ** 23);
  const ranks = Array.from({ length: size }, async (_, rank) => {
    threads[rank] ??= new Worker(new URL("threadRank.ts", import.meta.url));
    threads[rank].postMessage({ rank, size, shared, options: { which: [1, 3, 11], ...optionsOf(rank) } });
    const [outcome] = await once(threads[rank], "message");
    return outcome;
  });
  return Promise.all(ranks);
}

test.each([
  [2, "fp8"],
  [4, undefined],
])(
  "%i ranks give one rank's replies, in its steps (%s)",
  async (size, quantize) => {
    expect(await onThreads(size, () => ({ quantize }))).toEqual(Array(size).fill(0));
  },
  120_000,
);

test("ranks share a model with smaller caches, if all ask for them", async () => {
  expect(await onThreads(2, () => ({ kvCache: "fp8", state: "bfloat16" }))).toEqual([0, 0]);
  const message = expect.stringContaining("other options than rank 0");
  expect(await onThreads(2, (rank) => (rank > 0 ? { kvCache: "fp8" } : {}))).toEqual([message, message]);
}, 120_000);

test("the other ranks follow rank 0 through masked steps", async () => {
  expect(await onThreads(2, () => ({ isConstrained: true }))).toEqual([0, 0]);
}, 120_000);

test("ranks see the same pictures", async () => {
  const { folder } = await visionFolder("dense");
  expect(await onThreads(2, () => ({ folder, seenCase: "dense" }))).toEqual([0, 0]);
}, 120_000);

test("an FP8 checkpoint is shared out by whole blocks of scales, or refused", async () => {
  const folder = join(temporaryFolder(), "fp8");
  await quantizeCheckpointFp8(QWEN_CHAT, folder, { device: cpu });
  expect(await onThreads(2, () => ({ folder }))).toEqual([0, 0]);
  expect(await onThreads(4, () => ({ folder }))).toEqual(Array(4).fill(expect.stringMatching(/gate_proj.*128/)));
}, 120_000);

// Among four ranks, the columns of `down_proj` end inside groups of 64. Those in act-order can be cut nowhere.
test.each([
  [4, "gptq"],
  [2, "gptq-act-order"],
  [2, "gptq-v2-rows"],
  [2, "gptq-dynamic"],
  [2, "awq"],
  [2, "mixed-precision"],
  [2, "modelopt-nvfp4"],
])(
  "%i ranks share a checkpoint of %s",
  async (size, name) => {
    const packed = await packedCase(name);
    const options = { folder: await writeFolder(packed), ids: packed.ids, want: await packed.logits.toArray() };
    expect(await onThreads(size, () => options)).toEqual(Array(size).fill(0));
  },
  120_000,
);

test("every rank holds its columns of every expert, and stored blocks of scales are not cut", async () => {
  const folder = await chatWithExperts();
  expect(await onThreads(2, () => ({ folder, which: [1] }))).toEqual([0, 0]);
  const fp8 = join(temporaryFolder(), "fp8");
  await quantizeCheckpointFp8(await writeFolder(withExpertsApart(await seededCase("qwen3.5-moe"))), fp8, {
    device: cpu,
  });
  const communicator = { rank: 0, size: 2, device: cpu, allGather: (it) => it.clone() };
  await expectFailure(loadModel(fp8, { communicator }), "ERR_SHAPE", /experts\.0\.gate_proj.*inside a block/);
}, 120_000);

test("ranks with different options are all told so", async () => {
  const message = "loadModel: rank 1 has another config or other options than rank 0";
  expect(await onThreads(2, (rank) => ({ drafts: 2 + rank }))).toEqual([message, message]);
}, 120_000);

test("ranks that cannot share the heads are refused, and a lone model does not follow", async () => {
  const communicator = { rank: 0, size: 3, device: cpu, allGather: () => expect.fail("the ranks met") };
  await expectFailure(
    loadModel(QWEN_CHAT, { communicator }),
    "ERR_ARGUMENT",
    "3 ranks cannot share the model's 2 query",
  );
  using model = await loadModel(QWEN_CHAT, { device: cpu, maxContext: 64 });
  await expectFailure(model.follow(), "ERR_ARGUMENT", "only ranks other than 0 follow");
});
