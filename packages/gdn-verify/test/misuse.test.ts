import { graphed, scope } from "@warpfuse/core";
import { describeDevices, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import {
  convCommit,
  convPrefill,
  convVerify,
  createDraftLog,
  gdnChunked,
  gdnCommit,
  gdnPrefill,
  gdnVerifyDeferred,
} from "../dist/index.js";
import { ints, pool, SMALL, tokens } from "./inputs.ts";

describeDevices("a prefill", (device) => {
  const window = () => ({
    x: device.randn([4, 8], "bfloat16", { seed: 1 }),
    weight: device.randn([8, 4], "bfloat16", { seed: 2 }),
    state: device.zeros([3, 8, 6], "float32"),
  });
  const recurrence = () => ({ ...tokens(device, 4, SMALL, 1), state: pool(device, 3, SMALL) });
  const lists = (all) => Object.fromEntries(Object.entries(all).map(([name, it]) => [name, ints(device, it)]));
  const inSlot = (slot) => lists({ slots: [slot], cuSeqlens: [0, 4] });

  const OPS = {
    gdnPrefill: [gdnPrefill, recurrence],
    gdnChunked: [gdnChunked, recurrence],
    convPrefill: [convPrefill, window],
  };
  const MISPLACED = [{ slots: [0, 3] }, { cuSeqlens: [0, 2, 5] }, { cuSeqlens: [0, 4, 2] }];
  const UNKEPT = [
    { keepAfter: [1, 1], keepSlots: [-1, 3] },
    { keepAfter: [1, 3], keepSlots: [-1, 2] },
  ];

  test.each(Object.keys(OPS))("%s fails the next wait, and no other, for unmarked padding", async (name) => {
    const [op, inputs] = OPS[name];
    const call = (change) => op({ ...inputs(), ...lists({ slots: [0, 1], cuSeqlens: [0, 2, 4], ...change }) });
    for (const change of [...MISPLACED, ...(op === gdnPrefill ? [] : UNKEPT)]) {
      await expectFailure(call(change).toArray(), "ERR_INDEX", `${name}: `);
      await device.synchronize();
    }
    for (const marked of [{ slots: [0, -1] }, { slots: [0, 99], cuSeqlens: [0, 2, 2] }])
      expect((await call(marked).narrow(0, 2, 2).toArray()).every((it) => it === 0)).toBe(true);
  });

  test("in a graph reports the slot of that replay, to any kind of wait", async () => {
    const inputs = { ...recurrence(), ...inSlot(0) };
    using graph = device.capture(() => gdnPrefill(inputs));
    await graph.replay().toArray();
    inputs.slots.write([3]);
    const { currentStream } = device;
    for (const wait of [
      () => device.synchronize(),
      () => currentStream.synchronize(),
      () => currentStream.record().synchronize(),
    ]) {
      graph.replay();
      await expectFailure(wait(), "ERR_INDEX", "gdnPrefill: ");
    }
  });

  test.each([
    ["gdnPrefill", 1],
    ["gdnChunked", 2],
  ])("%s after drafts in a log of %i steps needs a commit, or a cleared log", async (name, steps) => {
    const [op] = OPS[name];
    const { state, ...text } = recurrence();
    using log = createDraftLog(state, 4, { steps });
    const step = lists({ slots: [1], accepted: [1] });
    // The two calls have no handle in common.
    const draft = () =>
      scope(() => void gdnVerifyDeferred({ ...text, state: state.narrow(0, 0, 3), log: log.narrow(0, 0, 3), ...step }));
    const prefill = (slot) => op({ ...text, state, ...inSlot(slot) }).toArray();

    draft();
    await prefill(0);
    await expectFailure(prefill(1), "ERR_INDEX", "call gdnCommit first");
    gdnCommit({ state, log, ...step });
    await prefill(1);
    draft();
    log.select(0, 1).fill(0);
    await prefill(1);
  });

  test("of the convolution after drafts needs a commit", async () => {
    const inputs = window();
    const step = lists({ slots: [1], accepted: [1] });
    const prefill = (slot) => convPrefill({ ...inputs, ...inSlot(slot) }).toArray();
    convVerify({ ...inputs, ...step });
    await prefill(0);
    await expectFailure(prefill(1), "ERR_INDEX", "call convCommit first");
    convVerify({ ...inputs, ...step });
    convCommit({ state: inputs.state, ...step }, { taps: 4 });
    await prefill(1);
  });

  test.each(["contiguous", "permuted"])("finds drafts in a %s log, and stays inside it", async (placement) => {
    const inputs = recurrence();
    const draftLog = createDraftLog(inputs.state, 4);
    gdnVerifyDeferred({ ...inputs, log: draftLog, ...lists({ slots: [2], accepted: [1] }) });
    for (const op of [gdnPrefill, gdnChunked]) {
      for (const slot of [1, 2])
        await runGuarded(
          device,
          op,
          { inputs: { ...inputs, ...inSlot(slot), draftLog }, hasBadIndex: slot === 2 },
          placement,
        );
    }
  });

  test("keeps no log alive", async () => {
    const inputs = recurrence();
    const step = lists({ slots: [1], accepted: [1] });
    const before = device.memory().liveBytes;
    scope(() => void gdnVerifyDeferred({ ...inputs, log: createDraftLog(inputs.state, 4), ...step }));
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
    await gdnPrefill({ ...inputs, ...inSlot(1) }).toArray();
  });

  test("updates a state that is an argument of a graphed step", async () => {
    const { state, ...text } = recurrence();
    const indices = inSlot(2);
    const want = state.clone();
    const prefill = (it) => gdnPrefill({ ...text, state: it, ...indices });
    using step = graphed(prefill);
    await step.warmUp(state);
    await expectMatch(step(state), prefill(want));
    await expectMatch(state, want);
  });
});
