import { H100, RTX_4090 } from "@warpfuse/core";
import { mapTensors } from "@warpfuse/core/kit";
import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, testRandomCalls } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { pagedAttention } from "../dist/index.js";
import { expectEveryProgram, expectResults, MIXED, reference, TOLERANCES } from "./programs.ts";
import { pagedCall } from "./randomCall.ts";

const fp8Call = (lengths, shape = {}) => pagedCall(lengths, { ...shape, fp8: true });

testRandomCalls(
  pagedAttention,
  (choose) => {
    const lengths = Array.from({ length: choose.integer(1, 3) }, () => {
      const tokens = choose.oneOf(1, 4, choose.integer(0, 30));
      return [tokens, tokens + choose.integer(0, 200)] as const;
    });
    const heads = { group: choose.integer(1, 7), keyHeads: choose.integer(1, 3), size: choose.oneOf(64, 128, 256) };
    const storage = { pageSize: choose.oneOf(16, 64), dtype: choose.oneOf("bfloat16", "float16") };
    return { inputs: fp8Call(lengths, { ...heads, ...storage, padding: choose.oneOf(0, 2) }) };
  },
  TOLERANCES,
);

describeDevices("an FP8 cache", (device) => {
  test("stands for its codes times their scales, in the dtype of q", async () => {
    const { kScale, vScale, ...inputs } = fp8Call([[5, 70]]);
    async function widened(codes, scale) {
      const scales = await scale.toArray();
      const values = Float32Array.from(await codes.toArray(), (it, i) => it * scales[Math.floor(i / 64)]);
      return cpu.tensor(values, codes.shape, "bfloat16");
    }
    const plain = { kCache: await widened(inputs.kCache, kScale), vCache: await widened(inputs.vCache, vScale) };
    await expectEveryProgram(device, { ...inputs, kScale, vScale }, reference({ ...inputs, ...plain }));
  });

  test.each(["bfloat16", "float16"])("gives every finite code back, in %s", async (dtype) => {
    // A row that sees one key is that key's values.
    const inputs = fp8Call([[1, 1]], { group: 1, keyHeads: 1, size: 256, dtype });
    const [page] = await inputs.pageTable.toArray();
    const finite = Array.from({ length: 256 }, (_, code) => (code % 128 === 127 ? 0 : code));
    const codes = cpu.fromBytes(Uint8Array.from(finite), [1, 1, 256], "float8_e4m3fn");
    inputs.vCache.select(0, page).narrow(0, 0, 1).copyFrom(codes);
    inputs.vScale.fill(1);
    const { out } = pagedAttention(mapTensors(inputs, (it) => it.to(device)));
    await expectMatch(out, codes.cast(dtype), { absError: 0 });
  });

  test("reports a page past the cache, and reads it as zeros", async () => {
    const inputs = fp8Call([[2, 40]]);
    const page = (await inputs.pageTable.toArray())[1];
    const cleared = mapTensors(inputs, (it) => it.clone());
    for (const cache of [cleared.kCache, cleared.vCache]) cache.select(0, page).fill(0);
    inputs.pageTable.narrow(1, 1, 1).fill(4);
    await expectEveryProgram(device, inputs, reference(cleared), true);
  });

  test("keeps its sums at 131,072 keys", async () => {
    // The same 256 keys 512 times over give the same output. Values of one sign show any small terms that a sum drops.
    const inputs = fp8Call([[1, 256]], { keyHeads: 1, pageSize: 64 });
    const sizes = (await inputs.vCache.toArray()).map(Math.abs);
    inputs.vCache = cpu.tensor(sizes, inputs.vCache.shape, "float8_e4m3fn");
    const { out, lse } = reference(inputs);
    const pages = await inputs.pageTable.toArray();
    const repeated = Array.from({ length: 2048 }, (_, i) => pages[i % 4]);
    inputs.pageTable = cpu.tensor(repeated, [1, 2048], "int32");
    inputs.seqlensKv.write([131_072]);
    lse.write((await lse.toArray()).map((it) => it + Math.log(512)));
    await expectEveryProgram(device, inputs, { out, lse });
  });
});

describeGpu("every program on an FP8 cache", (gpu) => {
  test.each([64, 128, 256].flatMap((size) => ["bfloat16", "float16"].map((dtype) => ({ size, dtype }))))(
    "takes decoding, drafts and prompts at once: $size, $dtype",
    (shape) => expectEveryProgram(gpu, fp8Call(MIXED, { ...shape, group: 6, keyHeads: 1, padding: 1 })),
  );

  test("gives each block many works, some with no keys", async () => {
    const inputs = fp8Call(Array.from({ length: 600 }, (_, n) => [n % 3, 2 + ((n * 37) % 150)]));
    inputs.seqlensKv.narrow(0, 100, 50).fill(0);
    await expectEveryProgram(gpu, inputs);
  });

  test("goes round its rings at the widest head", () =>
    expectEveryProgram(gpu, fp8Call([[2, 30_000]], { keyHeads: 1, size: 256, pageSize: 64 })));

  test("gives the same bits on every replay", async () => {
    const inputs = fp8Call(MIXED, { size: 256 });
    const moved = mapTensors(inputs, (it) => it.to(gpu));
    const first = pagedAttention(moved);
    await expectResults(first, reference(inputs));
    using graph = gpu.capture(() => pagedAttention(moved));
    for (let run = 0; run < 5; run++) await expectMatch(graph.replay().out, first.out);
  });
});

test("an FP8 cache is read in place, whichever way its pages lie", () => {
  const inputs = fp8Call([[40, 90]]);
  const headsFirst = (it) => it.permute(0, 2, 1, 3).contiguous().permute(0, 2, 1, 3);
  for (const target of [H100, RTX_4090]) {
    const { copies, launches } = pagedAttention.planFor(target, { ...inputs, kCache: headsFirst(inputs.kCache) });
    expect(copies).toEqual([]);
    expect(launches[0]).toMatchObject({ kernel: expect.stringMatching(/\.fp8$/), clusterSize: 1 });
  }
});

test("FP8 caches and their scales are refused without each other", () => {
  const inputs = fp8Call([[2, 20]]);
  const { kCache, vCache } = pagedCall([[2, 20]]);
  const call = (change) => () => pagedAttention({ ...inputs, ...change });
  expectFailure(call({ vScale: undefined }), "ERR_ARGUMENT", "FP8 caches need vScale");
  expectFailure(call({ kCache, vCache }), "ERR_ARGUMENT", "kScale needs FP8 caches");
  expectFailure(call({ vCache }), "ERR_DTYPE", "vCache is bfloat16, but kCache is float8_e4m3fn");
  expectFailure(call({ kScale: cpu.zeros([1], "float32") }), "ERR_SHAPE", "kScale must have shape [3, 16, 2]");
});
