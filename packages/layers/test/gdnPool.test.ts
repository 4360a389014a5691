import { loadTensors } from "@warpfuse/core";
import { describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { test } from "vitest";
import { loadGatedDeltaNet } from "../dist/index.js";
import { ints, pathOf, resultOf } from "./layerCases.ts";

describeDevices("a Gated DeltaNet's pool", (device) => {
  const open = (name) => loadTensors(pathOf(name), { device });

  test.each([false, true])("drafts that are partly rejected follow the prefill; deferred: %s", async (deferred) => {
    const file = await open("gdn");
    const { x } = file.tensors;
    const whole = await resultOf("gdn", file, { quantize: true });
    using layer = await loadGatedDeltaNet(file, "layer", { quantize: true });
    using pool = layer.createPool(5, { deferred });
    const slots = deferred ? ints(device, [1]) : ints(device, [1, 2, 3, 4], [1, 4]);
    for (const _request of [0, 1]) {
      pool.clear(1);
      layer.prefill({ x: x.narrow(0, 0, 5), pool, slots: ints(device, [1]), cuSeqlens: ints(device, [0, 5]) });
      let first = 5;
      let accepted = 1;
      for (const kept of [2, 4, 1, 3]) {
        const draft = device.randn([4, layer.width], "bfloat16", { seed: kept });
        draft.narrow(0, 0, kept).copyFrom(x.narrow(0, first, kept));
        const out = layer.verify({ x: draft, pool, slots, accepted: ints(device, [accepted]) });
        await expectMatch(out.narrow(0, 0, kept), whole.narrow(0, first, kept));
        first += kept;
        accepted = kept;
      }
    }
  });

  test.each([undefined, "int8", "fp8"])("a fused pool follows the prefill over two turns, in %s", async (quantize) => {
    const file = await open("gdn");
    const { x } = file.tensors;
    const whole = await resultOf("gdn", file, { quantize });
    using layer = await loadGatedDeltaNet(file, "layer", { quantize });
    using pool = layer.createPool(2, { fused: true });
    const slots = ints(device, [1]);
    const expectRows = (out, first, count) =>
      expectMatch(out.narrow(0, 0, count), whole.narrow(0, first, count), { rowError: 0.02 });
    let first = 0;
    for (const turn of [[2, 4], [1]]) {
      const prompt = { x: x.narrow(0, first, 3), pool, slots, cuSeqlens: ints(device, [0, 3]) };
      await expectRows(layer.prefill(prompt), first, 3);
      first += 3;
      let accepted = ints(device, [1]);
      for (const kept of turn) {
        const draft = device.randn([4, layer.width], "bfloat16", { seed: kept });
        draft.narrow(0, 0, kept).copyFrom(x.narrow(0, first, kept));
        await expectRows(layer.verify({ x: draft, pool, slots, accepted }), first, kept);
        first += kept;
        accepted = ints(device, [kept]);
      }
      pool.commit({ slots, accepted });
    }
    expectFailure(() => layer.createPool(1, { fused: true, logSteps: 2 }), "ERR_ARGUMENT", "not fused");
  });

  test.each([false, true])("a commit lets each later turn follow one prefill; deferred: %s", async (deferred) => {
    const file = await open("gdn");
    const { x } = file.tensors;
    const whole = await resultOf("gdn", file, { quantize: true });
    using layer = await loadGatedDeltaNet(file, "layer", { quantize: true });
    using pool = layer.createPool(5, { deferred });
    const slots = deferred ? ints(device, [3]) : ints(device, [3, 1, 4, 0], [1, 4]);
    let first = 0;
    async function expectNext(out, count) {
      await expectMatch(out.narrow(0, 0, count), whole.narrow(0, first, count), {}, `from token ${first}`);
      first += count;
    }
    const turn = (count) =>
      layer.prefill({
        x: x.narrow(0, first, count),
        pool,
        slots: ints(device, [3]),
        cuSeqlens: ints(device, [0, count]),
      });

    // A turn of 0 tokens verifies straight after a commit.
    for (const [prompt, kept] of [
      [2, 3],
      [2, 1],
      [0, 2],
      [1, 4],
    ]) {
      if (prompt > 0) await expectNext(turn(prompt), prompt);
      const draft = device.randn([4, layer.width], "bfloat16", { seed: kept });
      draft.narrow(0, 0, kept).copyFrom(x.narrow(0, first, kept));
      await expectNext(layer.verify({ x: draft, pool, slots, accepted: ints(device, [1]) }), kept);
      pool.commit({ slots, accepted: ints(device, [kept]) });
    }
    pool.commit({ slots, accepted: ints(device, [1]) });
    await expectNext(turn(6), 6);
  });

  test.each([false, true])("a turn without a commit is an error; deferred: %s", async (deferred) => {
    const file = await open("gdn");
    using layer = await loadGatedDeltaNet(file, "layer");
    using pool = layer.createPool(4, { deferred });
    const x = file.tensors.x.narrow(0, 0, 4);
    const slots = deferred ? ints(device, [0]) : ints(device, [0, 1, 2, 3], [1, 4]);
    layer.verify({ x, pool, slots, accepted: ints(device, [1]) });
    const out = layer.prefill({ x, pool, slots: ints(device, [0]), cuSeqlens: ints(device, [0, 4]) });
    await expectFailure(out.toArray(), "ERR_INDEX", "still holds drafts");
  });

  test("a chunked prefill is close to the exact one, and a turn goes on from the state that it keeps", async () => {
    const file = await open("gdn");
    const { x } = file.tensors;
    const whole = await resultOf("gdn", file);
    using layer = await loadGatedDeltaNet(file, "layer");
    using pool = layer.createPool(2);
    const rest = (first, slot) => {
      const count = x.shape[0] - first;
      return { x: x.narrow(0, first, count), pool, slots: ints(device, [slot]), cuSeqlens: ints(device, [0, count]) };
    };
    const keeping = { ...rest(0, 0), keepAfter: ints(device, [7]), keepSlots: ints(device, [1]) };
    expectFailure(() => layer.prefill(keeping), "ERR_ARGUMENT", "chunked must be true to keep a state");
    expectFailure(() => layer.prefill(rest(0, 0), { chunk: true }), "ERR_ARGUMENT", '"chunk" is unknown');
    await expectMatch(layer.prefill(keeping, { chunked: true }), whole, { rowError: 0.02 });
    await expectMatch(layer.prefill(rest(7, 1)), whole.narrow(0, 7, x.shape[0] - 7), { rowError: 0.02 });
  });

  test.each([false, true])("padding and refused commits leave a pool as it was; deferred: %s", async (deferred) => {
    using layer = await loadGatedDeltaNet(await open("gdn"), "layer", { quantize: true });
    using pool = layer.createPool(2, { width: 2, deferred });
    const x = device.randn([2, layer.width], "bfloat16");
    const slotsOf = (row) => ints(device, row, [1, row.length]);
    const [slots, none] = [
      [0, 1],
      [-1, -1],
    ].map((row) => (deferred ? ints(device, [row[0]]) : slotsOf(row)));
    const [zero, one, two] = [0, 1, 2].map((it) => ints(device, [it]));
    layer.verify({ x, pool, slots, accepted: one });
    const kept = [pool.conv, pool.state, pool.log].filter(Boolean).map((it) => [it, it.clone()]);

    layer.verify({ x, pool, slots, accepted: zero });
    pool.commit({ slots, accepted: zero });
    pool.commit({ slots: none, accepted: two });
    expectFailure(
      () => pool.commit({ slots: slotsOf([0, 1, 1]), accepted: two }),
      "ERR_SHAPE",
      "slots must have shape",
    );
    expectFailure(() => pool.commit({ slots }), "ERR_ARGUMENT", "accepted");
    expectFailure(() => pool.commit({ slots, accepted: two, x }), "ERR_ARGUMENT", '"x" is unknown');
    for (const [now, before] of kept) await expectMatch(now, before);
  });
});
