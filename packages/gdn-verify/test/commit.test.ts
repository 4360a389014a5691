import { H100 } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure, expectMatch, runGuarded, runProgram } from "@warpfuse/testing";
import { expect, test } from "vitest";
import {
  convCommit,
  convPrefill,
  convVerify,
  createDraftLog,
  gdnCommit,
  gdnCommitSnapshot,
  gdnPrefill,
  gdnVerify,
  gdnVerifyDeferred,
} from "../dist/index.js";
import { ints, pool, range, rowsOf, SMALL, tokens } from "./inputs.ts";

const [WIDTH, PROMPT] = [4, 5];

describeDevices("a commit", (device) => {
  const upTo = (count) => ({ slots: ints(device, [1]), cuSeqlens: ints(device, [0, count]) });
  const counts = range(WIDTH, (i) => i + 1);

  test.each([
    [2, "float32"],
    [4, "bfloat16"],
    [8, "float32"],
  ])("leaves a convolution of %i taps with the %s state of a prefill", async (taps, dtype) => {
    const [x, weight] = [
      [PROMPT + WIDTH, 300],
      [300, taps],
    ].map((shape, seed) => device.randn(shape, "bfloat16", { seed }));
    for (const count of counts) {
      const [state, want] = [0, 1].map(() => device.zeros([2, 300, WIDTH + taps - 2], dtype));
      const slots = ints(device, [1]);
      convPrefill({ x, weight, state: want, ...upTo(PROMPT + count) });
      convPrefill({ x, weight, state, ...upTo(PROMPT) });
      convVerify({ x: x.narrow(0, PROMPT, WIDTH), weight, state, slots, accepted: ints(device, [1]) });
      convCommit({ state, slots, accepted: ints(device, [count]) }, { taps });
      await expectMatch(state, want, {}, `${count} accepted`);
    }
  });

  test.each(
    ["float32", "bfloat16"].flatMap((dtype) => ["values-fastest", "keys-fastest", "strided"].map((it) => [dtype, it])),
  )("leaves the first slot of a %s, %s pool with the state of a prefill", async (dtype, order) => {
    const [text, slots] = [tokens(device, WIDTH, SMALL, 1), ints(device, [1, 3, 0, 2], [1, WIDTH])];
    for (const count of counts) {
      const [state, want] = [0, 1].map(() => pool(device, WIDTH, SMALL, dtype, order));
      gdnPrefill({ ...text, state: want, ...upTo(count) });
      gdnVerify({ ...text, state, slots, accepted: ints(device, [1]) });
      gdnCommitSnapshot({ state, slots, accepted: ints(device, [count]) });
      await expectMatch(state.select(0, 1), want.select(0, 1), {}, `${count} accepted`);
    }
  });

  test("of the convolution skips slots outside the pool, and counts outside the width", async () => {
    const inputs = {
      state: cpu.tensor(
        range(16, (i) => i + 1),
        [4, 1, 4],
        "float16",
      ),
      slots: cpu.tensor([0, 1, 2, -1, 4, 2 ** 32 + 3, 3], [7], "int64"),
      accepted: cpu.tensor([0, 3, 4, 2, 2, 2, 2 ** 32 + 2], [7], "int64"),
    };
    const { state } = await runGuarded(device, convCommit, { inputs, options: { taps: 3 } });
    expect([...(await state.toArray())]).toEqual([1, 2, 3, 4, 7, 8, 0, 0, 9, 10, 11, 12, 13, 14, 15, 16]);
  });

  test("of snapshots skips the same, at either end of the copy", async () => {
    const rows = [
      [0, 1],
      [2, 3],
      [4, 9],
      [9, 5],
      [-1, 6],
      [8, 7],
    ];
    const inputs = {
      state: pool(cpu, 9, SMALL),
      slots: ints(cpu, rows.flat(), [6, 2]),
      accepted: ints(cpu, [0, 3, 2, 2, 2, 2]),
    };
    const want = inputs.state.clone();
    want.select(0, 8).copyFrom(want.select(0, 7));
    await expectMatch((await runGuarded(device, gdnCommitSnapshot, { inputs })).state, want);
  });

  test("with leastAccepted 1, a count of 0 keeps the log", async () => {
    const [text, state] = [tokens(device, 4, SMALL, 1), pool(device, 1, SMALL)];
    const deferred = { state, log: createDraftLog(state, 2), slots: ints(device, [0]), accepted: ints(device, [0]) };
    gdnVerifyDeferred({ ...rowsOf(text, 0, 2), ...deferred });
    const log = deferred.log.clone();
    expect((await log.toArray()).some((it) => it !== 0)).toBe(true);
    const out = gdnVerifyDeferred({ ...rowsOf(text, 2, 2), ...deferred }, { leastAccepted: 1 });
    gdnCommit(deferred, { leastAccepted: 1 });
    await expectMatch(out, device.zeros(out.shape, "bfloat16"));
    await expectMatch(deferred.log, log);
  });

  test("under WARPFUSE_CHECK names a count outside the width [process]", () => {
    const program = `
      import { convCommit } from "${new URL("../dist/index.js", import.meta.url)}";
      const d = core.device("${device.kind}");
      const [slots, accepted] = [0, 3].map((it) => d.tensor([it], [1], "int32"));
      try { convCommit({ state: d.zeros([1, 4, 4], "float32"), slots, accepted }, { taps: 4 }); }
      catch (error) { console.log(error.message); }`;
    expect(runProgram(program, { WARPFUSE_CHECK: "1" }).stdout).toBe(
      "convCommit: sequence 0 would be skipped: accepted is 3, outside 1 to 2\n",
    );
  });
});

test.each([
  ["values-fastest", 16],
  ["keys-fastest", 16],
  ["strided", 4],
])("a %s snapshot moves in pieces of %i bytes", (order, bytes) => {
  const inputs = {
    state: pool(cpu, 2, SMALL, "float32", order),
    slots: ints(cpu, [0, 1], [1, 2]),
    accepted: ints(cpu, [2]),
  };
  expect(gdnCommitSnapshot.planFor(H100, inputs)).toMatchObject({
    copies: [],
    launches: [{ kernel: `commitSnapshot.${bytes}` }],
  });
});

test("a commit says what it lacks", () => {
  const [one, state] = [ints(cpu, [1]), cpu.zeros([2, 8, 3], "float32")];
  const inputs = { state, slots: one, accepted: one };
  expectFailure(() => convCommit(inputs), "ERR_ARGUMENT", "taps must be an integer from 2 to 8");
  expectFailure(() => convCommit(inputs, { taps: 5 }), "ERR_SHAPE", "4 to 11 columns, but has 3");
  expectFailure(
    () => gdnCommitSnapshot({ ...inputs, state: pool(cpu, 2, SMALL) }),
    "ERR_SHAPE",
    "slots must have shape [B, W]",
  );
});
