// One of the processes of checkRanks.ts. Usage: oneRank.ts SCENARIO ID_FILE
import assert from "node:assert/strict";
import { graphed, loadTensors, type Tensor, type WarpfuseError } from "../../packages/core/dist/index.js";
import { relativeError } from "../../packages/core/dist/kit.js";
import { loadGatedDeltaNet, loadMla, type RopeTable, type ShardedOptions } from "../../packages/layers/dist/index.js";
import { chatOnRanks, constrainOnRanks } from "../../packages/llm/test/rankProgram.ts";
import { type Communicator, communicator } from "../../packages/nccl/dist/index.js";

type Half = Tensor<"bfloat16">;

const [scenario, idFile] = process.argv.slice(2);
const timeoutSeconds =
  { killed: 15, blocked: 15, slow: 15, "killed-model": 25, captured: 15, absent: 8 }[scenario] ?? 40;

async function checkCollectives(group: Communicator): Promise<void> {
  const { rank, device } = group;
  const x = device.tensor(
    [1, 2, 3, 4].map((it) => it + 10 * rank),
    [4],
    "float32",
  );
  const strided = (): Tensor<"float32"> => device.zeros([4, 2], "float32").select(1, 1);
  const all = (): Tensor[] => {
    const copy = x.clone();
    return [
      group.allReduce(x),
      group.allReduce(copy, { op: "max", out: copy }),
      group.allReduce(strided().copyFrom(x), { op: "mean", out: strided() }),
      group.allGather(x.narrow(0, 0, 1).cast("int16")),
      group.reduceScatter(x.cast("bfloat16")),
      group.broadcast(x, { root: 2 }),
    ];
  };
  const wanted = [
    [64, 68, 72, 76],
    [31, 32, 33, 34],
    [16, 17, 18, 19],
    [1, 11, 21, 31],
    [64 + 4 * rank],
    [21, 22, 23, 24],
  ];
  const graph = device.capture(all);
  for (const results of [graph.replay(), all()]) {
    assert.deepEqual(await Promise.all(results.map(async (it) => Array.from(await it.toArray(), Number))), wanted);
  }
}

async function checkLayers(group: Communicator): Promise<void> {
  const { device } = group;
  const ints = (...values: number[]): Tensor<"int32"> => device.tensor(values, [values.length], "int32");
  const [gdn, mla] = await Promise.all(
    ["gdn", "mla"].map((name) => loadTensors(`packages/layers/test/cases/${name}.safetensors`, { device })),
  );
  const steps = {
    async gdn(options: ShardedOptions): Promise<(x: Half) => Half> {
      const layer = await loadGatedDeltaNet(gdn, "layer", options);
      const pool = layer.createPool(1, { deferred: true });
      const slots = ints(0);
      const cuSeqlens = ints(0, 17);
      const accepted = ints(1);
      return (x) => {
        pool.clear(0);
        layer.prefill({ x: x.narrow(0, 0, 17), pool, slots, cuSeqlens });
        return layer.verify({ x: x.narrow(0, 17, 4), pool, slots, accepted });
      };
    },
    async mla(options: ShardedOptions): Promise<(x: Half) => Half> {
      const layer = await loadMla(mla, "layer", options);
      const { cos, sin } = mla.tensors as unknown as RopeTable;
      return (x) => layer.forward({ x, cos, sin }).out;
    },
  };
  for (const [make, file] of [
    [steps.gdn, gdn],
    [steps.mla, mla],
  ] as const) {
    const x = file.tensors.x as Half;
    const whole = await make({});
    const shared = await make({ communicator: group });
    const step = graphed(shared);
    await step.warmUp(x);
    for (const got of [shared(x), step(x)]) assert((await relativeError(got, whole(x))) < 0.01, `${make.name} differs`);
    assert.equal(step.audit().hits, 1);
  }
}

async function loseARank(group: Communicator): Promise<void> {
  const x = group.device.zeros([1024], "float32");
  const graph = group.device.capture(() => group.allReduce(x));
  await graph.replay().toBytes();
  if (group.rank === 3) process.kill(process.pid, "SIGKILL");
  await graph.replay().toBytes();
}

/** The launches fill the driver's queue behind the stuck collective, and block this thread in the driver. */
async function launchPastALostRank(group: Communicator): Promise<void> {
  const x = group.device.zeros([1024], "float32");
  const graph = group.device.capture(() => group.allReduce(x.fill(1)));
  await graph.replay().toBytes();
  if (group.rank === 3) process.kill(process.pid, "SIGKILL");
  const sum = graph.replay();
  for (let launch = 0; launch < 10_000; launch++) x.fill(1);
  await sum.toBytes();
}

/** A thread that is busy outside the driver, for longer than the timeout, has lost no rank. */
async function dawdle(group: Communicator): Promise<void> {
  const x = group.device.tensor([1], [1], "float32");
  await group.allReduce(x).toBytes();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000 * (timeoutSeconds + 1));
  assert.deepEqual([...(await group.allReduce(x).toArray())], [group.size]);
}

/** Rank 3 leaves as soon as its own kernel has ended, when the others have yet to receive. */
async function leaveEarly(group: Communicator): Promise<void> {
  const sent = group.broadcast(group.device.zeros([2 ** 22], "int32").fill(group.rank), { root: 3 });
  if (group.rank !== 3) assert((await sent.toArray()).every((it) => it === 3));
}

/** NCCL connects the ranks at a kind's first call, so inside the capture it may wait for a rank that is gone. */
async function failInCapture(group: Communicator): Promise<void> {
  const x = group.device.zeros([1024], "float32");
  await group.allReduce(x).toBytes();
  if (group.rank === 3) process.kill(process.pid, "SIGKILL");
  const large = group.device.zeros([2 ** 24], "float32");
  await group.device
    .capture(() => [group.allReduce(x), group.allGather(large)])
    .replay()[1]
    .toBytes();
}

/** Rank 3 dies while rank 0's requests run. */
function loseARankOfAModel(group: Communicator): Promise<void> {
  const die = (): void => void setTimeout(() => process.kill(process.pid, "SIGKILL"), 100);
  return chatOnRanks(group, { meanwhile: group.rank === 3 ? die : undefined });
}

const SCENARIOS: Record<string, ((group: Communicator) => Promise<void>)[]> = {
  all: [checkCollectives, checkLayers, leaveEarly],
  model: [(group) => chatOnRanks(group), constrainOnRanks],
  slow: [dawdle],
  killed: [loseARank],
  blocked: [launchPastALostRank],
  "killed-model": [loseARankOfAModel],
  captured: [failInCapture],
  absent: [],
};

let group: Communicator | undefined;
try {
  group = await communicator({ idFile, timeoutSeconds });
  for (const check of SCENARIOS[scenario]) await check(group);
  console.log(`rank ${group.rank} passed`);
} catch (error) {
  if (["all", "model"].includes(scenario)) throw error;
  console.log(`${(error as WarpfuseError).code} ${group ? "after" : "before"} joining: ${(error as Error).message}`);
} finally {
  await group?.dispose();
}
