import { H100, RTX_4090 } from "@warpfuse/core";
import { mapTensors, plainReference } from "@warpfuse/core/kit";
import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { gdnChunked, gdnPrefill } from "../dist/index.js";
import { boundsOf, CLOSE, ints, pool, range, SMALL, tokens } from "./inputs.ts";
import { recurrence64 } from "./recurrence64.ts";

const MOST_ERROR = 0.015;
const FULL = { keyHeads: 1, heads: 3, keys: 128, values: 128 };

const everyRow = (x, row) => x.copyFrom(cpu.tensor(range(x.shape[0], () => row).flat(), x.shape, x.dtype));
const oneKey = ({ k }) =>
  range(k.shape[0] - 1, (t) =>
    k
      .select(0, t + 1)
      .copyFrom(k.select(0, 0))
      .dispose(),
  );
const noDecay = ({ aLog }) => aLog.fill(-Infinity);
const scaled = (x, factor) => async (inputs) => inputs[x].write((await inputs[x].toArray()).map((it) => it * factor));

/** Changes to random inputs. */
const REGIMES = {
  "random tokens": [],
  "no decay": [noDecay],
  "decays from none to instant": [({ aLog }) => aLog.write(range(aLog.shape[0], (i) => [-12, 1, 80][i % 3]))],
  "instant decay now and then": [({ a }) => a.write(range(a.shape[0] * a.shape[1], (i) => (i % 23 ? -6 : 6e4)))],
  "one key": [oneKey],
  "one key, never forgotten": [oneKey, noDecay, ({ state }) => state.fill(0)],
  "one key, written in full": [
    oneKey,
    noDecay,
    ({ b }) =>
      everyRow(
        b,
        range(b.shape[1], (i) => [30, 3, -9][i % 3]),
      ),
  ],
  "keys that are nearly one": [
    noDecay,
    async ({ k }) => k.write((await k.toArray()).map((it, i) => (i % 7) - 3 + it / 30)),
  ],
  "some keys of zero": [({ k }) => range(150, (t) => k.select(0, 5 * t + 1).fill(0)), scaled("v", 300)],
  "large keys and small queries": [scaled("k", 300), scaled("q", 1e-3)],
};

async function prompts(lengths, size, changes = [], dtype = "bfloat16") {
  const random = tokens(cpu, boundsOf(lengths).at(-1), size, 1);
  const inputs = {
    ...mapTensors(random, (it) => (it.dtype === "bfloat16" ? it.cast(dtype) : it)),
    state: pool(cpu, lengths.length, size),
    slots: ints(cpu, range(lengths.length)),
    cuSeqlens: ints(cpu, boundsOf(lengths)),
  };
  for (const change of changes) await change(inputs);
  return inputs;
}

async function errorOf(got, want) {
  const values = await got.toArray();
  const squares = (x) => x.reduce((sum, it) => sum + it * it, 0);
  return Math.sqrt(squares(want.map((it, i) => it - values[i])) / (squares(want) || 1));
}

/** For each sequence and head. Sequence n has slot n. */
async function expectCloseToFp64(device, inputs) {
  const { out, state } = await runGuarded(device, gdnChunked, { inputs });
  const host = {};
  for (const [name, it] of Object.entries(inputs)) host[name] = { shape: it.shape, values: await it.toArray() };
  const bounds = host.cuSeqlens.values;
  for (const n of range(bounds.length - 1)) {
    for (const head of range(state.shape[1])) {
      const own = (states) => states.select(0, n).select(0, head);
      const want = recurrence64(host, await own(inputs.state).toArray(), head, bounds[n], bounds[n + 1]);
      const rows = out.narrow(0, bounds[n], bounds[n + 1] - bounds[n]).select(1, head);
      const errors = [await errorOf(rows, want.out), await errorOf(own(state), want.state)];
      expect(Math.max(...errors), `sequence ${n}, head ${head}: ${errors}`).toBeLessThan(MOST_ERROR);
    }
  }
}

async function expectAsPrefill(device, inputs, hasBadIndex = false) {
  const got = await runGuarded(device, gdnChunked, { inputs, hasBadIndex });
  const want = await runGuarded(cpu, plainReference(gdnPrefill), { inputs, hasBadIndex });
  await expectMatch(got.out, want.out, CLOSE.out, "out");
  await expectMatch(got.state, want.state, CLOSE.state, "state");
}

describeDevices("gdnChunked", (device) => {
  const size = device === cpu ? { ...FULL, keys: 32, values: 16 } : FULL;

  test.each(Object.keys(REGIMES).flatMap((name) => ["bfloat16", "float16"].map((dtype) => [name, dtype])))(
    "is close to FP64 at lengths around a chunk, with %s in %s",
    async (name, dtype) =>
      expectCloseToFp64(device, await prompts([1, 63, 64, 0, 65, 127, 129, 300], size, REGIMES[name], dtype)),
  );

  test.each([1e-12, 1e12])("takes BF16 values of size %d, far outside FP16's range", async (factor) =>
    expectCloseToFp64(device, await prompts([150], size, [scaled("v", factor), scaled("state", factor)])),
  );

  test.each([
    { keyHeads: 2, heads: 2, keys: 16, values: 16 },
    { keyHeads: 2, heads: 10, keys: 80, values: 48 },
    { keyHeads: 1, heads: 2, keys: 144, values: 144 },
    { keyHeads: 1, heads: 1, keys: 256, values: 256 },
  ])("takes $heads heads of $keys x $values for $keyHeads key heads", async (other) =>
    expectCloseToFp64(device, await prompts([5, 200], other)),
  );

  test("finds each of 70 sequences", async () =>
    expectAsPrefill(
      device,
      await prompts(
        range(70, (n) => (n * 29) % 75),
        SMALL,
      ),
    ));

  test("padding is untouched and gives zeros, and its NaN stays there, with bounds in any order", async () => {
    const inputs = {
      ...tokens(cpu, 400, SMALL, 1),
      state: pool(cpu, 3, SMALL),
      slots: ints(cpu, [2, -1, 1, 0, 3, 1]),
      cuSeqlens: ints(cpu, [200, 270, 330, 3, 133, 190, 401]),
    };
    for (const [first, count] of [
      [0, 3],
      [133, 67],
      [270, 130],
    ]) {
      for (const name of ["q", "k", "v", "a", "b"]) inputs[name].narrow(0, first, count).fill(NaN);
    }
    await expectAsPrefill(device, inputs, true);
  });

  test.each(["float32", "bfloat16"])("keeps %s states from inside prompts, as if they ended there", async (dtype) => {
    const [lengths, after] = [
      [150, 150, 150, 150, 9, 9, 9],
      [1, 64, 100, 150, 4, 0, 10],
    ];
    const inputs = { ...(await prompts(lengths, SMALL)), state: pool(cpu, 14, SMALL, dtype) };
    const keeping = { keepAfter: ints(cpu, after), keepSlots: ints(cpu, [7, 8, 9, 10, -1, 12, 13]) };
    const got = await runGuarded(device, gdnChunked, { inputs: { ...inputs, ...keeping }, hasBadIndex: true });
    for (const n of range(4)) {
      const cut = { slots: ints(cpu, [n]), cuSeqlens: ints(cpu, [150 * n, 150 * n + after[n]]) };
      const { state } = await runGuarded(device, gdnChunked, { inputs: { ...inputs, ...cut } });
      await expectMatch(got.state.select(0, 7 + n), state.select(0, n));
    }
    await expectMatch(got.state.narrow(0, 11, 3), inputs.state.narrow(0, 11, 3));
    await expectMatch(got.out, gdnChunked(inputs), CLOSE.out);
    await expectMatch(got.state.narrow(0, 0, 7), inputs.state.narrow(0, 0, 7), CLOSE.state);
  });

  test("a sequence's bits depend on neither its neighbours nor the state's layout", async () => {
    const inputs = await prompts([37, 200], size);
    const together = await runGuarded(device, gdnChunked, { inputs });
    const second = { slots: ints(cpu, [1]), cuSeqlens: ints(cpu, [37, 237]) };
    const state = pool(device, 2, size, "float32", "keys-fastest");
    const out = gdnChunked({ ...mapTensors({ ...inputs, ...second }, (it) => it.to(device)), state });
    await expectMatch(out.narrow(0, 37, 200), together.out.narrow(0, 37, 200));
    await expectMatch(state.select(0, 1), together.state.select(0, 1));
  });
});

describeGpu("gdnChunked", (gpu) => {
  test.each(["decays from none to instant", "one key", "one key, never forgotten", "one key, written in full"])(
    "is close to FP64 over 32768 tokens, with %s [large]",
    async (name) => expectCloseToFp64(gpu, await prompts([32_768], FULL, REGIMES[name])),
    600_000,
  );

  test("sequences that share rows are reported, and harm no other memory", async () => {
    const inputs = { ...(await prompts([100, 100, 100], SMALL)), cuSeqlens: ints(cpu, [0, 300, 0, 300]) };
    const { state } = await runGuarded(gpu, gdnChunked, { inputs, hasBadIndex: true });
    await expectMatch(state.select(0, 1), inputs.state.select(0, 1));
  });
});

test("wgmma serves Hopper, up to 128 keys", async () => {
  const [usual, wide] = [await prompts([1], FULL), await prompts([1], { ...FULL, keys: 144 })];
  const programs = [
    [H100, usual],
    [H100, wide],
    [RTX_4090, usual],
  ].map(([on, it]) => gdnChunked.planFor(on, it).program);
  expect(programs).toEqual(["hopper", "portable", "portable"]);
});

test("says what is wrong with a request to keep a state", async () => {
  const [inputs, one] = [await prompts([5], SMALL), ints(cpu, [1])];
  expectFailure(() => gdnChunked({ ...inputs, keepAfter: one }), "ERR_ARGUMENT", "keepAfter and keepSlots go together");
  expectFailure(
    () => gdnChunked({ ...inputs, keepAfter: one, keepSlots: ints(cpu, [1, 1]) }),
    "ERR_SHAPE",
    "keepSlots",
  );
  expectFailure(() => gdnPrefill({ ...inputs, keepAfter: one, keepSlots: one }), "ERR_ARGUMENT", "keepAfter");
});
