import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { collectGarbage, describeGpu, runProgram, seeded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { scope } from "../dist/index.js";

const values = async (tensor) => [...(await tensor.toArray())];

describeGpu("hard use", (gpu) => {
  test("tensors may be disposed while work on them is in flight", async () => {
    const kept = Array.from({ length: 200 }, (_, i) =>
      scope(() =>
        gpu
          .empty([2 ** 18], "float32")
          .fill(i)
          .cast("int32")
          .narrow(0, 2 ** 18 - 1, 1)
          .clone(),
      ),
    );
    expect((await Promise.all(kept.map(values))).flat()).toEqual([...kept.keys()]);
  });

  test("garbage collection during a capture frees nothing that the graph uses", async () => {
    using graph = gpu.capture(() => {
      const copy = gpu.empty([2], "float32").fill(5).cast("int32");
      collectGarbage();
      return gpu.empty([2], "int32").fill(9).copyFrom(copy);
    });
    await gpu.synchronize();
    collectGarbage();
    await gpu.synchronize();
    const bystanders = [0, 1, 2].map(() => gpu.zeros([2], "int32"));
    expect([await values(graph.replay()), ...(await Promise.all(bystanders.map(values)))].flat()).toEqual([
      5, 5, 0, 0, 0, 0, 0, 0,
    ]);
  });

  test("an exception inside a capture leaves no memory behind, and the next capture works", async () => {
    const before = gpu.memory().liveBytes;
    const failing = () =>
      scope(() => {
        gpu.zeros([1000], "float32");
        throw new RangeError("mine");
      });
    expect(() => gpu.capture(failing)).toThrow(RangeError);
    expect(gpu.memory().liveBytes).toBeLessThanOrEqual(before);
    using graph = gpu.capture(() => gpu.empty([1], "float32").fill(3));
    expect(await values(graph.replay())).toEqual([3]);
  });

  test("a worker that is terminated in mid-run disturbs no other [process]", async () => {
    const source = `
      const { parentPort } = require("node:worker_threads");
      import("${new URL("../dist/index.js", import.meta.url)}").then(async ({ device }) => {
        const gpu = device("cuda");
        for (let i = 0; ; i++) {
          const graph = gpu.capture(() => gpu.empty([2 ** 20], "int32").fill(i));
          parentPort.postMessage([i, (await graph.replay().narrow(0, 0, 1).toArray())[0]]);
          graph.dispose();
        }
      });`;
    const [doomed, survivor] = [0, 1].map(() => new Worker(source, { eval: true }));
    await Promise.all([once(doomed, "message"), once(survivor, "message")]);
    await doomed.terminate();
    for (let i = 0; i < 50; i++) {
      const [[wanted, got]] = await once(survivor, "message");
      expect(got).toBe(wanted);
    }
    await survivor.terminate();
    expect(await values(gpu.tensor([4], [1], "int32").cast("float32"))).toEqual([4]);
  });

  test.each(["", "process.exit(0);"])("a process may end with work queued: %j [process]", (ending) => {
    const program = `const x = core.device("cuda").empty([2 ** 28], "float32"); for (let i = 0; i < 300; i++) x.fill(i); ${ending}`;
    expect(runProgram(program)).toMatchObject({ status: 0, stderr: "" });
  });

  test("after a fault in a kernel, later calls say that the process must restart [process]", () => {
    const { stdout, status } = runProgram(`
      const gpu = core.device("cuda");
      const x = gpu.zeros([1], "int32");
      (await core.compileKernel("__global__ void fault(int* x) { *x = 1; }", "fault")).launch({ grid: 1, block: 1 }, null);
      for (const call of [() => gpu.synchronize(), () => x.fill(1), () => gpu.empty([2 ** 20], "int32")]) {
        try { await call(); } catch (error) { console.log(error.code, /until the process restarts/.test(error.message)); }
      }`);
    expect([stdout, status]).toEqual(["ERR_CUDA true\n".repeat(3), 0]);
  });

  test("a million mixed calls on two streams leave memory flat [large]", async () => {
    const choose = seeded(1);
    const streams = [gpu.stream(), gpu.stream()];
    const x = gpu.zeros([64, 64], "float32");
    using graph = gpu.capture(() => x.cast("float16"));
    const calls = [
      () => x.narrow(0, 0, choose.integer(1, 64)).cast("bfloat16"),
      () => gpu.empty([choose.integer(1, 500)], "int32").fill(1),
      () => x.permute(1, 0).contiguous(),
      () => graph.replay(),
    ];
    async function run(count) {
      for (let done = 0; done < count; done += 1000) {
        choose.oneOf(...streams).run(() =>
          scope(() => {
            for (let i = 0; i < 1000; i++) choose.oneOf(...calls)();
          }),
        );
        await gpu.synchronize();
      }
      collectGarbage();
      return { ...gpu.memory(), ...process.memoryUsage() };
    }
    const before = await run(200_000);
    const after = await run(1_000_000);
    expect(after.liveBytes).toBeLessThanOrEqual(before.liveBytes);
    expect(after.reservedBytes).toBeLessThan(1.5 * before.reservedBytes);
    expect(after.heapUsed - before.heapUsed).toBeLessThan(5e6);
    expect(after.rss - before.rss).toBeLessThan(20e6);
  });
});
