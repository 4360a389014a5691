import { describeDevices, describeGpu, expectMatch, seeded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import {
  convPrefill,
  convVerify,
  createDraftLog,
  gdnCommit,
  gdnPrefill,
  gdnVerify,
  gdnVerifyDeferred,
} from "../dist/index.js";
import { configsOf, ints, pool, QWEN, range, rowsOf, SMALL, tokens } from "./inputs.ts";

const DTYPES = ["float32", "bfloat16"];

describeDevices("verification is lossless", (device) => {
  test.each(DTYPES)("a draft, a prefill and decoding agree with a %s state", async (dtype) => {
    const [draft, one] = [tokens(device, 40, SMALL, 1), ints(device, [1])];
    const [decoded, drafted, prefilled] = [1, 8, 1].map((slots) => pool(device, 8, SMALL, dtype).narrow(0, 0, slots));
    const verified = gdnVerify({
      ...rowsOf(draft, 0, 8),
      state: drafted,
      slots: ints(device, range(8), [1, 8]),
      accepted: one,
    });
    const whole = gdnPrefill({
      ...draft,
      state: prefilled,
      slots: ints(device, [0]),
      cuSeqlens: ints(device, [0, 40]),
    });
    for (let t = 0; t < 40; t++) {
      const out = gdnVerify({
        ...rowsOf(draft, t, 1),
        state: decoded,
        slots: ints(device, [0], [1, 1]),
        accepted: one,
      });
      await expectMatch(whole.narrow(0, t, 1), out);
      if (t >= 8) continue;
      await expectMatch(verified.narrow(0, t, 1), out);
      await expectMatch(drafted.narrow(0, t, 1), decoded);
    }
    await expectMatch(prefilled, decoded);
  });

  test.each([2, 3, 4, 7])("a prefill of the convolution with %i taps is decoding", async (taps) => {
    const [x, weight, before] = [
      [19, 130],
      [130, taps],
      [1, 130, taps + 1],
    ].map((shape, seed) => device.randn(shape, "float16", { seed }));
    const [decoded, prefilled, slots] = [before.clone(), before.clone(), ints(device, [0])];
    const whole = convPrefill({ x, weight, state: prefilled, slots, cuSeqlens: ints(device, [0, 19]) });
    for (let t = 0; t < 19; t++) {
      await expectMatch(
        whole.narrow(0, t, 1),
        convVerify({ x: x.narrow(0, t, 1), weight, state: decoded, slots, accepted: ints(device, [1]) }),
      );
    }
    await expectMatch(prefilled, decoded);
  });

  test.each([
    ...DTYPES.flatMap((dtype) => [
      [dtype, 1],
      [dtype, 2],
    ]),
    ["float32", 4],
  ])("the deferred form follows gdnVerify for 200 steps with a %s state, and a log of %i", async (dtype, steps) => {
    const [batch, width, choose] = [3, 4, seeded(5)];
    const sizes = device.kind === "cpu" ? { ...SMALL, heads: 1, values: 80 } : { ...QWEN, keyHeads: 1, heads: 2 };
    const snapshots = pool(device, batch * width, sizes, dtype);
    const state = pool(device, batch, sizes, dtype, "keys-fastest");
    for (let n = 0; n < batch; n++) state.select(0, n).copyFrom(snapshots.select(0, n * width));
    const deferred = { state, log: createDraftLog(state, width, { steps }), slots: ints(device, range(batch)) };
    const table = ints(device, range(batch * width), [batch, width]);

    const counts = range(batch, () => 1);
    for (let step = 0; step < 200; step++) {
      const lengths = range(batch, () => choose.integer(0, width));
      const bounds = range(batch + 1, (n) => lengths.slice(0, n).reduce((a, b) => a + b, 0));
      const shared = {
        ...tokens(device, batch * width, sizes, step),
        accepted: ints(device, counts),
        cuSeqlens: ints(device, bounds),
      };
      await expectMatch(
        gdnVerifyDeferred({ ...shared, ...deferred }),
        gdnVerify({ ...shared, state: snapshots, slots: table }),
        {},
        `step ${step}`,
      );
      for (const [n, length] of lengths.entries()) if (length > 0) counts[n] = choose.integer(1, length);
    }
    expect(gdnCommit({ ...deferred, accepted: ints(device, counts) })).toBeUndefined();
    for (const [n, count] of counts.entries())
      await expectMatch(state.select(0, n), snapshots.select(0, n * width + count - 1));
    await expectMatch(deferred.log, createDraftLog(state, width, { steps }));
  });

  test("a log of two steps stores the state only when the next draft would not fit", async () => {
    const state = pool(device, 1, SMALL);
    const deferred = { state, log: createDraftLog(state, 4, { steps: 2 }), slots: ints(device, [0]) };
    const stores = [];
    for (const [step, count] of [1, 3, 0, 1, 1, 4, 4].entries()) {
      const before = await state.toBytes();
      gdnVerifyDeferred({ ...tokens(device, 4, SMALL, step), ...deferred, accepted: ints(device, [count]) });
      stores.push(Buffer.compare(before, await state.toBytes()) !== 0);
    }
    expect(stores).toEqual([false, false, false, false, true, false, true]);
  });

  test("accepting none discards the log, accepting more than it holds applies it all, and padding keeps it", async () => {
    const draft = tokens(device, 8, SMALL, 1);
    const state = pool(device, 4, SMALL);
    const deferred = { state, log: createDraftLog(state, 4), slots: ints(device, range(4)) };
    gdnVerifyDeferred({ ...draft, ...deferred, accepted: ints(device, [1, 1, 1, 1]) });
    const [log, wanted] = [deferred.log.clone(), state.clone()];
    gdnPrefill({ ...draft, state: wanted, slots: ints(device, [1]), cuSeqlens: ints(device, [2, 4]) });
    gdnCommit({ ...deferred, accepted: ints(device, [0, 4, 5, -1]) });
    await expectMatch(state, wanted);
    log.narrow(0, 0, 2).fill(0);
    await expectMatch(deferred.log, log);
  });
});

describeGpu("verification is lossless", (gpu) => {
  const sizes = [
    { ...QWEN, keyHeads: 1, heads: 2 },
    { ...SMALL, keys: 48, values: 144 },
    { ...SMALL, heads: 1, keys: 256, values: 16 },
  ];
  test.each(DTYPES.flatMap((dtype) => sizes.map((it) => [dtype, it])))(
    "every config and layout gives the same bits: %s %j",
    async (dtype, size) => {
      const draft = { ...tokens(gpu, 10, size, 1), accepted: ints(gpu, [2, 5]) };
      const forms = [
        [gdnVerify, (state) => ({ state, slots: ints(gpu, range(10), [2, 5]) })],
        ...[1, 2].map((steps) => [
          gdnVerifyDeferred,
          (state) => ({ state, log: createDraftLog(state, 5, { steps }), slots: ints(gpu, [7, 2]) }),
        ]),
      ];
      for (const [op, rest] of forms) {
        let wanted: Uint8Array[] | undefined;
        for (const order of ["values-fastest", "keys-fastest", "strided"]) {
          const [before, state] = [0, 1].map(() => pool(gpu, 10, size, dtype, order));
          for (const config of configsOf(op, { ...draft, ...rest(state) }, ["valueTile", "warps", "gather"])) {
            const inputs = { ...draft, ...rest(state.copyFrom(before)) };
            for (let i = 0; i < 2; i++) op(inputs, { config });
            const got = [op(inputs, { config }), state.clone(), inputs.log ?? state];
            wanted ??= await Promise.all(got.map((it) => it.toBytes()));
            for (const [i, it] of got.entries())
              expect(
                Buffer.compare(await it.toBytes(), wanted[i]),
                `${op.name} ${order} ${JSON.stringify(config)}`,
              ).toBe(0);
          }
        }
      }
    },
  );

  test.each([
    ["gdnVerify", gdnVerify],
    ["gdnVerifyDeferred", gdnVerifyDeferred],
  ])("no prefetch changes a bit of %s, with padding and more blocks than it looks ahead", async (_, op) => {
    const [batch, size] = [48, { ...SMALL, heads: 16 }];
    const isDeferred = op === gdnVerifyDeferred;
    const columns = isDeferred ? 1 : 2;
    const slots = range(columns * batch, (i) => (i % 7 === 3 ? -1 : i % 11 === 5 ? 2 ** 30 : i));
    const before = pool(gpu, columns * batch, size);
    const draft = {
      ...tokens(gpu, 2 * batch, size, 1),
      slots: ints(gpu, slots, isDeferred ? [batch] : [batch, 2]),
      accepted: ints(
        gpu,
        range(batch, (n) => 1 + (n % 3)),
      ),
    };
    const inputsOf = (state) => ({ ...draft, state, ...(isDeferred && { log: createDraftLog(state, 2) }) });
    const configs = configsOf(op, inputsOf(before), ["lookahead", "early"]);
    expect(configs).toHaveLength(8);
    const [wanted, ...others] = configs.map((config) => {
      const inputs = inputsOf(before.clone());
      return [op(inputs, { config }), op(inputs, { config }), inputs.state];
    });
    for (const [n, got] of others.entries()) {
      for (const [i, it] of got.entries()) await expectMatch(it, wanted[i], {}, JSON.stringify(configs[n + 1]));
    }
  });
});
