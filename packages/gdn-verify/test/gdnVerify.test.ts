import { plainReference } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  runProgram,
  seeded,
  testCaseFiles,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import * as library from "../dist/index.js";
import { ints, pool, QWEN, range, rowsOf, SMALL, tokens } from "./inputs.ts";

const { gdnVerify, gdnVerifyDeferred, createDraftLog, convVerify, gatedRmsNorm } = library;
const OUT = { rowError: 6e-3 };
const STATE = { rowError: 1e-5 };

testCaseFiles(new URL("cases/", import.meta.url), library);

describeDevices("gdn-verify", (device) => {
  test.each([
    [
      [1, 3, 0, 0],
      [1, 2],
    ],
    [
      [-5, 1, 3, 99],
      [1, 2],
    ],
    [
      [4, 6, 2, 4],
      [2, 3, 4, 5],
    ],
  ])("with bounds %j only rows %j are not zero", async (bounds, live) => {
    const indices = {
      slots: ints(cpu, range(6), [3, 2]),
      accepted: ints(cpu, [1, 1, 1]),
      cuSeqlens: ints(cpu, bounds),
    };
    const inputs = { ...tokens(cpu, 11, SMALL, 1), state: pool(cpu, 6, SMALL), ...indices };
    const values = await (await runGuarded(device, gdnVerify, { inputs })).out.toArray();
    expect(range(11).filter((row) => values.subarray(64 * row, 64 * row + 64).some((it) => it !== 0))).toEqual(live);
  });

  test("int64 indices are not cut to 32 bits", async () => {
    const indices = {
      slots: cpu.tensor([2 ** 32, 1], [2, 1], "int64"),
      accepted: cpu.tensor([1, 2 ** 32 + 1], [2], "int64"),
    };
    const inputs = { ...tokens(cpu, 2, SMALL, 1), state: pool(cpu, 2, SMALL), ...indices };
    const { out, state } = await runGuarded(device, gdnVerify, { inputs });
    await expectMatch(state, inputs.state);
    await expectMatch(out, cpu.zeros(out.shape, "bfloat16"));
  });

  test.each(["contiguous", "unaligned", "permuted"])(
    "the deferred form stays inside a %s state and log",
    async (placement) => {
      const size = { ...SMALL, values: 80 };
      const state = pool(cpu, 3, size);
      const inputs = {
        ...tokens(cpu, 6, size, 1),
        state,
        log: createDraftLog(state, 2),
        slots: ints(cpu, [2, 3, 0]),
        accepted: ints(cpu, [2, 1, 1]),
      };
      gdnVerifyDeferred(inputs);
      const got = await runGuarded(device, gdnVerifyDeferred, { inputs }, placement);
      await expectMatch(got.out, gdnVerifyDeferred(inputs), OUT);
      for (const name of ["state", "log"]) await expectMatch(got[name], inputs[name], STATE, name);
    },
  );

  test.each([1, 100, 300])("gatedRmsNorm takes rows of %i", async (size) => {
    const x = cpu.empty([3, size], "float16").fill(-2);
    const inputs = {
      x,
      gate: x.clone().fill(20),
      weight: cpu.tensor(
        range(size, (i) => i % 7),
        [size],
        "float32",
      ),
    };
    const want = cpu.tensor(
      range(3 * size, (i) => -20 * ((i % size) % 7)),
      [3, size],
      "float16",
    );
    await expectMatch((await runGuarded(device, gatedRmsNorm, { inputs })).out, want);
  });

  test("WARPFUSE_CHECK names unmarked padding [process]", () => {
    const program = `
      import { convVerify } from "${new URL("../dist/index.js", import.meta.url)}";
      const d = core.device("${device.kind}");
      const [x, weight, state] = [[2, 4], [4, 2], [2, 4, 1]].map((shape) => d.zeros(shape, "float16"));
      const [slots, accepted] = [[-1, 2], [1, 1]].map((it) => d.tensor(it, [2], "int32"));
      try { convVerify({ x, weight, state, slots, accepted }); } catch (error) { console.log(error.code, error.message); }`;
    expect(runProgram(program, { WARPFUSE_CHECK: "1" }).stdout).toBe(
      "ERR_INDEX convVerify: sequence 1 would be skipped: its slot 2 is outside the pool of 2\n",
    );
  });
});

describeGpu("gdnVerify", (gpu) => {
  test("a slot may lie past 2^31 elements [large]", async () => {
    const [draft, small] = [tokens(gpu, 2, QWEN, 1), pool(gpu, 2, QWEN, "bfloat16")];
    using large = gpu.empty([22_000, 12, 128, 128], "bfloat16");
    const last = large.narrow(0, 21_998, 2).copyFrom(small);
    const call = (state, slots) =>
      gdnVerify({ ...draft, state, slots: ints(gpu, slots, [1, 2]), accepted: ints(gpu, [2]) });
    await expectMatch(call(large, [21_998, 21_999]), call(small, [0, 1]));
    await expectMatch(last, small);
  });

  test("2050 sequences of 32 heads [large]", async () => {
    const size = { keyHeads: 16, heads: 32, keys: 16, values: 16 };
    const [draft, state] = [tokens(gpu, 2050, size, 1), gpu.randn([2050, 32, 16, 16], "float32", { seed: 1 })];
    const tail = state.narrow(0, 2048, 2).clone();
    const indices = (batch) => ({
      slots: ints(gpu, range(batch), [batch, 1]),
      accepted: ints(
        gpu,
        range(batch, () => 1),
      ),
    });
    const out = gdnVerify({ ...draft, state, ...indices(2050) });
    await expectMatch(out.narrow(0, 2048, 2), gdnVerify({ ...rowsOf(draft, 2048, 2), state: tail, ...indices(2) }));
    await expectMatch(state.narrow(0, 2048, 2), tail);
  });

  test.each([1, 2, 3, 8, 17, 32, 64])("a replay of batch %i follows accepted and slots", async (batch) => {
    const choose = seeded(batch);
    const [onGpu, onCpu] = [gpu, cpu].map((device) => ({
      ...tokens(device, 4 * batch, SMALL, 1),
      state: pool(device, 4 * batch, SMALL),
      slots: device.zeros([batch, 4], "int32"),
      accepted: device.zeros([batch], "int32"),
    }));
    using graph = gpu.capture(() => gdnVerify(onGpu));
    for (let step = 0; step < 3; step++) {
      const [shift, counts] = [choose.integer(0, 4 * batch), range(batch, () => choose.integer(0, 4))];
      for (const { slots, accepted } of [onGpu, onCpu]) {
        slots.write(range(4 * batch, (i) => (i + shift) % (4 * batch)));
        accepted.write(counts);
      }
      await expectMatch(graph.replay(), plainReference(gdnVerify)(onCpu), OUT);
      await expectMatch(onGpu.state, onCpu.state, STATE);
    }
  });
});

test("says what is wrong with the shapes", () => {
  const good = {
    ...tokens(cpu, 4, SMALL, 1),
    state: pool(cpu, 4, SMALL),
    slots: ints(cpu, range(4), [2, 2]),
    accepted: ints(cpu, [1, 1]),
  };
  const fails = (change, message) => expectFailure(() => gdnVerify({ ...good, ...change }), "ERR_SHAPE", message);
  fails(tokens(cpu, 5, SMALL, 1), "2 sequences of width 2 need 4 tokens, but 5 came");
  fails({ slots: cpu.zeros([2, 9], "int32") }, "the width must be 1 to 8, but is 9");
  fails({ state: cpu.zeros([4, 2, 24, 32], "float32") }, "multiples of 16 up to 256, but state has 24 x 32");
  fails(tokens(cpu, 4, { ...SMALL, keyHeads: 3 }, 1), "2 heads, which is no multiple of q's 3");
  fails({ cuSeqlens: ints(cpu, [0, 4]) }, "cuSeqlens must have shape [3]");
  expectFailure(
    () => gdnVerifyDeferred({ ...good, slots: good.accepted, log: good.aLog }),
    "ERR_SHAPE",
    "createDraftLog",
  );
  expectFailure(
    () => createDraftLog(good.state, 9),
    "ERR_ARGUMENT",
    "createDraftLog: width must be an integer from 1 to 8",
  );
  const [x, weight, state] = [
    [4, 8],
    [8, 4],
    [2, 8, 2],
  ].map((shape) => cpu.zeros(shape, "float16"));
  expectFailure(
    () => convVerify({ x, weight, state, slots: good.accepted, accepted: good.accepted }),
    "ERR_SHAPE",
    "3 to 10 columns, but has 2",
  );
});
