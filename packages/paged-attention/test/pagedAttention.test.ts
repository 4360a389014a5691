import { mapTensors } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import * as library from "../dist/index.js";
import { expectEveryProgram, expectResults, MIXED, reference, TOLERANCES } from "./programs.ts";
import { pagedCall } from "./randomCall.ts";

const { pagedAttention } = library;

testCaseFiles(new URL("cases/", import.meta.url), library);

testRandomCalls(
  pagedAttention,
  (choose) => {
    const lengths = Array.from({ length: choose.integer(1, 4) }, () => {
      const tokens = choose.oneOf(0, 1, 4, choose.integer(5, 40));
      return [tokens, tokens + choose.oneOf(0, choose.integer(1, 300))] as const;
    });
    const shape = {
      group: choose.integer(1, 7),
      keyHeads: choose.integer(1, 3),
      size: choose.oneOf(64, 128, 256),
      pageSize: choose.oneOf(16, 64, 256),
      dtype: choose.oneOf("bfloat16", "float16"),
      index: choose.oneOf("int32", "int64"),
      padding: choose.oneOf(0, 2),
    };
    return { inputs: pagedCall(lengths, shape), options: { scale: choose.oneOf(undefined, 0, 0.15) } };
  },
  TOLERANCES,
);

describeGpu("every program", (gpu) => {
  test.each([64, 128, 256].flatMap((size) => ["bfloat16", "float16"].map((dtype) => ({ size, dtype }))))(
    "takes decoding, drafts and prompts at once: $size, $dtype",
    (shape) => expectEveryProgram(gpu, pagedCall(MIXED, { ...shape, group: 3, padding: 1 })),
  );

  test("takes more sequences than a warp has lanes, and more items than the card has blocks", () => {
    const lengths = Array.from({ length: 300 }, (_, n) => [n % 3, 2 + ((n * 37) % 150)] as const);
    return expectEveryProgram(gpu, pagedCall(lengths));
  });

  test("splits one long request over the whole card", () =>
    expectEveryProgram(
      gpu,
      pagedCall(
        [
          [1, 5],
          [2, 20_000],
        ],
        { keyHeads: 1 },
      ),
    ));

  test("takes a group wider than a tile", () =>
    expectEveryProgram(gpu, pagedCall([[3, 200]], { group: 150, keyHeads: 1 })));

  test("follows a maximum that keeps growing", () => {
    const inputs = pagedCall([[40, 400]], { size: 256 });
    inputs.q = cpu.randn(inputs.q.shape, "bfloat16", { seed: 5, std: 30 });
    return expectEveryProgram(gpu, inputs);
  });

  test("reads pages whose heads come first, without a copy", async () => {
    const inputs = pagedCall(MIXED, { size: 128, pageSize: 32 });
    const headsFirst = (it, name) =>
      /Cache/.test(name) ? it.permute(0, 2, 1, 3).to(gpu).permute(0, 2, 1, 3) : it.to(gpu);
    const moved = mapTensors(inputs, headsFirst);
    expect(pagedAttention.plan(moved).copies).toEqual([]);
    await expectResults(pagedAttention(moved), reference(inputs));
  });

  test("gives the same bits on every run", async () => {
    const inputs = mapTensors(pagedCall(MIXED, { size: 256 }), (it) => it.to(gpu));
    const first = pagedAttention(inputs);
    for (let run = 0; run < 5; run++) await expectMatch(pagedAttention(inputs).out, first.out);
  });
});

describeDevices("lengths and pages on the device", (device) => {
  test("one captured graph serves every length", async () => {
    const inputs = pagedCall([
      [1, 700],
      [3, 700],
    ]);
    const moved = mapTensors(inputs, (it) => it.to(device));
    using graph = device.capture(() => pagedAttention(moved));
    for (const [lengths, bounds] of [
      [
        [700, 3],
        [0, 1, 4],
      ],
      [
        [2, 129],
        [0, 2, 3],
      ],
      [
        [0, 64],
        [0, 0, 4],
      ],
    ]) {
      for (const it of [inputs, moved]) it.seqlensKv.write(lengths) && it.cuSeqlensQ.write(bounds);
      await expectResults(graph.replay(), reference(inputs));
    }
  });

  test("a length that the table cannot hold gives zeros, as does a token before the first key", async () => {
    const inputs = pagedCall(
      [
        [2, 20],
        [2, 20],
        [3, 20],
        [1, 20],
      ],
      { group: 1, keyHeads: 1 },
    );
    inputs.seqlensKv.write([-1, 49, 1, 0]);
    const [page] = await inputs.pageTable.select(0, 2).toArray();
    const out = cpu.zeros([8, 1, 64], "bfloat16");
    const lse = reference(inputs).lse;
    await expectFailure(cpu.synchronize(), "ERR_INDEX", "it has -1 keys");
    out.select(0, 6).copyFrom(inputs.vCache.select(0, page).select(0, 0));
    expect([...(await lse.toArray())].map(Number.isFinite)).toEqual([...Array(8).keys()].map((it) => it === 6));
    await expectEveryProgram(device, inputs, { out, lse }, true);
  });

  test.each([
    ["a negative length", "seqlensKv", 39, -1],
    ["a length past the table", "seqlensKv", 39, 2 ** 20],
    ["fewer keys than tokens", "seqlensKv", 39, 1],
    ["the last page of a long sequence", "pageTable", 40, 2 ** 20],
    ["a bound past q", "cuSeqlensQ", 40, 81],
  ])("%s is reported", async (_, name, at, value) => {
    const lengths = Array.from({ length: 40 }, (_, n) => [2, n === 0 ? 641 : 2] as const);
    const inputs = pagedCall(lengths, { group: 1, keyHeads: 1 });
    inputs[name].reshape([-1]).narrow(0, at, 1).fill(value);
    await runGuarded(device, pagedAttention, { inputs, hasBadIndex: true });
  });

  test("a length of 0 marks padding", async () => {
    const inputs = pagedCall([[2, 20]]);
    inputs.seqlensKv.fill(0);
    await expectMatch((await runGuarded(device, pagedAttention, { inputs })).out, inputs.q.clone().fill(0));
  });

  test.each([-1, 4, 2 ** 40])(
    "page %i, outside the cache, reads as zeros, and is reported unless negative",
    async (wild) => {
      const inputs = pagedCall([[2, 40]], { index: "int64" });
      const page = Number((await inputs.pageTable.toArray())[1]);
      const cleared = mapTensors(inputs, (it) => it.clone());
      for (const cache of [cleared.kCache, cleared.vCache]) cache.select(0, page).fill(0);
      inputs.pageTable.narrow(1, 1, 1).fill(wild);
      await expectEveryProgram(device, inputs, reference(cleared), wild >= 0);
    },
  );

  test("bounds beyond q are reported, and clamped to it", async () => {
    const inputs = pagedCall([
      [2, 20],
      [3, 30],
    ]);
    const want = reference(inputs);
    inputs.cuSeqlensQ.write([-7, 2, 2 ** 31 - 1]);
    await expectEveryProgram(device, inputs, want, true);
  });

  test("bounds out of order write nothing outside the results", async () => {
    const inputs = pagedCall([
      [20, 90],
      [20, 90],
      [20, 90],
      [20, 90],
    ]);
    inputs.cuSeqlensQ.write([0, 80, 0, 80, 80]);
    const { out } = await runGuarded(device, pagedAttention, { inputs, hasBadIndex: true });
    expect((await out.toArray()).every(Number.isFinite)).toBe(true);
  });
});

describe("errors", () => {
  const inputs = pagedCall([[2, 20]]);
  const caches = (...shape) => ({ kCache: cpu.zeros(shape, "bfloat16"), vCache: cpu.zeros(shape, "bfloat16") });

  test.each([
    [{ q: cpu.zeros([2, 4, 96], "bfloat16") }, /64, 128 or 256/],
    [caches(2, 8, 2, 64), /power of two from 16/],
    [caches(2, 48, 2, 64), /power of two from 16/],
    [caches(0, 16, 2, 64), /at least one page/],
    [caches(2, 16, 3, 64), /no multiple/],
    [{ cuSeqlensQ: cpu.zeros([1], "int32") }, /cuSeqlensQ must have shape \[2\]/],
  ])("a wrong shape is named", (change, message) =>
    expectFailure(() => pagedAttention({ ...inputs, ...change }), "ERR_SHAPE", message),
  );

  test("a negative scale is refused", () =>
    expectFailure(() => pagedAttention(inputs, { scale: -1 }), "ERR_ARGUMENT", /scale must be at least 0/));

  test.each([
    [{ cuSeqlensQ: [0, 3] }, /rows 0 to 3 are not within the 2 tokens/],
    [{ seqlensKv: [49] }, /49 keys, but its pages hold 0 to 48/],
    [{ seqlensKv: [1] }, /2 new tokens, but only 1 keys/],
    [{ pageTable: [0, 3, 0] }, /page 3 is outside the cache of 3/],
  ])("WARPFUSE_CHECK names what a guard would put right", (change, message) => {
    const values = { cuSeqlensQ: [0, 2], seqlensKv: [20], pageTable: [0, 1, -1] };
    const check = (it) => () => pagedAttention.definition.checkIndices(inputs, (name) => it[name]);
    expect(check(values)).not.toThrow();
    expectFailure(check({ ...values, ...change }), "ERR_INDEX", message);
  });
});

test("on the CPU, a token has the same bits whether it is decoded or ends a long chunk", async () => {
  const inputs = pagedCall([[150, 170]]);
  const chunk = pagedAttention(inputs).out;
  for (const token of [0, 63, 64, 149]) {
    inputs.seqlensKv.write([21 + token]);
    inputs.cuSeqlensQ.write([0, 1]);
    await expectMatch(pagedAttention({ ...inputs, q: inputs.q.narrow(0, token, 1) }).out, chunk.narrow(0, token, 1));
  }
});
