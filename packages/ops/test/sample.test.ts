import { mapTensors } from "@warpfuse/core/kit";
import { cpu, describeDevices, describeGpu, expectFailure, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { resetCounts, sample, samplingSettings } from "../dist/index.js";

const numbers = async (tensor) => Array.from(await tensor.toArray());
const ints = (values, shape = [values.length]) => cpu.tensor(values, shape, "int32");
const repeated = (count, value) => Array(count).fill(value);
const distinct = (tokens) => [...new Set(tokens)].sort((a, b) => a - b);

/** A row for each of `settings`. Its position is its number. */
function makeInputs(logits, settings, seedOf = () => 7n) {
  const rows = settings.length;
  return {
    logits: Array.isArray(logits)
      ? cpu.tensor(repeated(rows, logits).flat(), [rows, logits.length], "float32")
      : logits,
    settings: cpu.tensor(
      settings.flatMap((it) => samplingSettings(it)),
      [rows, 8],
      "float32",
    ),
    seeds: cpu.tensor(
      BigInt64Array.from(settings, (_, row) => seedOf(row)),
      [rows],
      "int64",
    ),
    positions: ints(settings.map((_, row) => row)),
  };
}

const tokensOf = async (device, inputs, placement?) =>
  numbers((await runGuarded(device, sample, { inputs }, placement)).out);

/** `sample`'s `masks`, with a row for each of the predicates. */
function masksOf(vocabulary, predicates) {
  const words = Math.ceil(vocabulary / 32);
  const bits = new Int32Array(predicates.length * words);
  for (const [row, isAllowed] of predicates.entries()) {
    for (let token = 0; token < 32 * words; token++) {
      if (isAllowed(token)) bits[row * words + (token >>> 5)] |= 1 << (token & 31);
    }
  }
  return ints(bits, [predicates.length, words]);
}

const SHARES = [0.1, 0.4, 0.02, 0.25, 0.05, 0.18];
const FILTERS = [
  ...[
    { temperature: 0 },
    {},
    { topK: 1 },
    { topK: 20, topP: 0.95 },
    { topK: 50, minP: 0.3, temperature: 0.7 },
    { topK: 900 },
  ],
  ...[
    { topK: 1500, topP: 0.5 },
    { topK: 2900, temperature: 3 },
    { topP: 0.9 },
    { topP: 0.05 },
    { topP: 0 },
    { minP: 0.2 },
  ],
];

describeDevices("sample", (device) => {
  test.each([
    [{}, SHARES],
    [{ temperature: 0.5 }, SHARES.map((it) => it * it)],
    [{ topK: 3 }, [0, 0.4, 0, 0.25, 0, 0.18]],
    [{ topP: 0.85 }, [0.1, 0.4, 0, 0.25, 0, 0.18]],
    [{ topK: 3, topP: 0.75 }, [0, 0.4, 0, 0.25, 0, 0]],
    [{ temperature: 0.5, topP: 0.8 }, [0, 0.16, 0, 0.0625, 0, 0]],
    [{ minP: 0.1 }, [0.1, 0.4, 0, 0.25, 0.05, 0.18]],
  ])("draws from the distribution that %o leaves", async (settings, weights) => {
    const [draws, total] = [3000, weights.reduce((sum, it) => sum + it)];
    const tokens = await tokensOf(device, makeInputs(SHARES.map(Math.log), repeated(draws, settings)));
    expect(distinct(tokens)).toEqual([...weights.keys()].filter((token) => weights[token] > 0));
    const chiSquare = distinct(tokens).reduce((sum, token) => {
      const expected = (draws * weights[token]) / total;
      return sum + (tokens.filter((it) => it === token).length - expected) ** 2 / expected;
    }, 0);
    // The 99.9th percentile for five degrees of freedom.
    expect(chiSquare).toBeLessThan(20.5);
  });

  test("keys its random numbers by seed and position alone", async () => {
    const draw = (seedOf, positions) =>
      tokensOf(device, {
        ...makeInputs(repeated(1000, 0), repeated(positions.length, {}), seedOf),
        positions: ints(positions),
      });
    const [first, second] = await draw(() => 7n, [5, 6]);
    expect(await draw(() => 7n, [6, 5, 5])).toEqual([second, first, first]);
    expect(distinct([first, second, ...(await draw((row) => [8n, 7n + 2n ** 32n, -7n][row], [5, 5, 5]))])).toHaveLength(
      5,
    );
  });

  test("breaks ties towards the lowest token", async () => {
    const logits = [-1, -0, ...repeated(3000, 0)];
    const drawn = async (settings) => distinct(await tokensOf(device, makeInputs(logits, repeated(40, settings))));
    expect(await drawn({ temperature: 0 })).toEqual([1]);
    expect(await drawn({ topK: 3 })).toEqual([1, 2, 3]);
    expect(await drawn({ topP: 0.0005 })).toEqual([1, 2]);
  });

  test.each([
    ["NaN and -Inf", [NaN, -Infinity, ...repeated(3000, NaN), -5, -Infinity], 3002],
    ["+Inf", [1, NaN, Infinity, 1e30], 2],
    ["nothing but NaN", repeated(300, NaN), 0],
    ["nothing but -Inf", repeated(300, -Infinity), 0],
  ])("is safe among %s", async (_, logits, token) => {
    expect(await tokensOf(device, makeInputs(logits, FILTERS))).toEqual(repeated(FILTERS.length, token));
  });

  test("penalises generated tokens, and the prompt's for repetition alone", async () => {
    async function reply(logits, penalties, slot = 1) {
      const counts = device.empty([2, 3], "int32").fill(9);
      resetCounts({ counts, slot: ints([1]).to(device), prompt: ints([0, 0, -1]).to(device) });
      const inputs = mapTensors(
        { ...makeInputs(logits, [{ temperature: 0, ...penalties }]), slots: ints([slot]) },
        (it) => it.to(device),
      );
      const tokens = [];
      for (let step = 0; step < 4; step++) tokens.push(...(await numbers(sample({ ...inputs, counts }))));
      expect(await numbers(counts.select(0, 0))).toEqual([9, 9, 9]);
      return tokens;
    }
    expect(await reply([4, 3, 2.5], { presencePenalty: 2 })).toEqual([0, 1, 2, 0]);
    expect(await reply([4, 3, 2.5], { frequencyPenalty: 0.7 })).toEqual([0, 0, 1, 0]);
    expect(await reply([4, 3, 2.5], { repetitionPenalty: 2 })).toEqual([1, 2, 0, 0]);
    expect(await reply([-2, -3, -5], { repetitionPenalty: 2 })).toEqual([1, 0, 0, 0]);
    expect(await reply([4, 3, 2.5], { presencePenalty: 2 }, -1)).toEqual([0, 0, 0, 0]);
  });

  test("with drafts, each row gives what it would after the drafts before it, and counts stay", async () => {
    const [settings, drafts] = [{ temperature: 0.3, frequencyPenalty: 1.5, repetitionPenalty: 1.2 }, [2, 2, 0]];
    const logits = [1, 0.5, 2, 0, 0.2];
    const zeros = () => ints(repeated(5, 0), [1, 5]);
    for (let seed = 0n; seed < 12n; seed++) {
      const one = { ...makeInputs(logits, [settings], () => seed), slots: ints([0]) };
      const want = [];
      for (let t = 0; t < 4; t++) {
        const counts = zeros();
        resetCounts({ counts, slot: one.slots, prompt: ints([]), generated: ints(drafts.slice(0, t)) });
        want.push(...(await numbers(sample({ ...one, counts, positions: ints([9 + t]) }))));
      }
      for (const rows of [4, 1]) {
        const all = cpu.tensor(repeated(rows, logits).flat(), [rows, 5], "float32");
        const inputs = {
          ...one,
          logits: all,
          positions: ints([13 - rows]),
          counts: zeros(),
          drafts: ints(drafts, [1, 3]),
        };
        const { out, counts } = await runGuarded(device, sample, { inputs });
        expect([await numbers(out), await numbers(counts)]).toEqual([want.slice(-rows), repeated(5, 0)]);
      }
    }
  });

  test.each(["contiguous", "unaligned", "permuted"])(
    "a mask and a bias give what changed logits would, under every filter (%s)",
    async (placement) => {
      const vocabulary = 3001;
      // Most, a few, and the last alone, whose word also has bits past the vocabulary.
      const allowed = [(token) => token % 3 > 0, (token) => token % 601 === 31, (token) => token >= 3000];
      const logits = cpu.randn([FILTERS.length, vocabulary], "float32", { seed: 2, std: 2 });
      const biases = cpu.randn([2, vocabulary], "float32", { seed: 3, std: 2 });
      const [values, added] = await Promise.all([logits.toArray(), biases.toArray()]);
      for (const shift of [0, 1, 2, 3]) {
        const maskRows = FILTERS.map((_, row) => ((row + shift) % 4) - 1);
        const biasRows = FILTERS.map((_, row) => ((row + shift) % 3) - 1);
        const changed = values.map((logit, i) => {
          const row = Math.floor(i / vocabulary);
          const token = i % vocabulary;
          const isAllowed = allowed[maskRows[row]]?.(token) ?? true;
          return isAllowed ? logit + (added[biasRows[row] * vocabulary + token] ?? 0) : -Infinity;
        });
        const masks = masksOf(vocabulary, allowed);
        const inputs = {
          ...makeInputs(logits, FILTERS),
          masks,
          maskRows: ints(maskRows),
          biases,
          biasRows: ints(biasRows),
        };
        const want = await tokensOf(device, makeInputs(cpu.tensor(changed, logits.shape, "float32"), FILTERS));
        expect(await tokensOf(device, inputs, placement)).toEqual(want);
      }
    },
  );

  test("with drafts, a mask belongs to a row and a bias to a sequence, and the bias comes before the penalties", async () => {
    const greedy = { temperature: 0, repetitionPenalty: 2 };
    const inputs = {
      ...makeInputs(cpu.tensor(repeated(4, [1, 3, 4]).flat(), [4, 3], "bfloat16"), [greedy, greedy]),
      drafts: ints([-1, -1], [2, 1]),
      counts: ints([1, 0, 0, 0, 0, 0], [2, 3]),
      slots: ints([0, 1]),
      // Halved with the logit, 6 beats the 3 and not the 4.
      biases: cpu.tensor([6, 0, 0], [1, 3], "float32"),
      biasRows: ints([0, -1]),
      masks: masksOf(3, [(token) => token < 2]),
      maskRows: ints([-1, 0, 0, -1]),
    };
    expect(await tokensOf(device, inputs)).toEqual([2, 0, 1, 2]);
  });

  test.each(["slots", "biasRows", "maskRows"])("reports %s past the end of their table", async (name) => {
    const inputs = {
      ...makeInputs([1, 3, 2], repeated(2, { temperature: 0 })),
      counts: cpu.zeros([1, 3], "int32"),
      biases: cpu.zeros([1, 3], "float32"),
      masks: masksOf(3, [() => true]),
      ...{ slots: ints([0, -1]), biasRows: ints([0, -1]), maskRows: ints([0, -1]) },
    };
    const { out } = await runGuarded(device, sample, {
      inputs: { ...inputs, [name]: ints([0, 1]) },
      hasBadIndex: true,
    });
    expect(await numbers(out)).toEqual([1, 1]);
  });

  test.each([{ slot: [2] }, { prompt: [3] }, { generated: [3] }])(
    "resetCounts reports %j, past the end",
    async (bad) => {
      const lists = Object.entries({ slot: [1], prompt: [2], generated: [2], ...bad }).map(([name, it]) => [
        name,
        ints(it),
      ]);
      const inputs = { counts: cpu.zeros([2, 3], "int32"), ...Object.fromEntries(lists) };
      await runGuarded(device, resetCounts, { inputs, hasBadIndex: true });
    },
  );

  test.each(["contiguous", "unaligned", "permuted"])("resetCounts clears one row of %s counts", async (placement) => {
    for (const slot of [1, -1]) {
      const inputs = {
        counts: ints(repeated(10_000, 3), [2, 5000]),
        slot: ints([slot]),
        prompt: ints([4999, 5, -1, 5]),
        generated: ints([5, 4097, 4097, -1]),
      };
      const entries = await numbers((await runGuarded(device, resetCounts, { inputs }, placement)).counts);
      const cleared = repeated(5000, 0)
        .with(5, 2 ** 30 + 1)
        .with(4097, 2)
        .with(4999, 2 ** 30);
      expect(entries).toEqual([...repeated(5000, 3), ...(slot < 0 ? repeated(5000, 3) : cleared)]);
    }
  });
});

async function expectReference(gpu, vocabulary, dtype, std, placement?) {
  const settings = [
    ...FILTERS,
    ...FILTERS.map((it) => ({ ...it, presencePenalty: 1, frequencyPenalty: 0.5, repetitionPenalty: 1.3 })),
  ];
  const shape = [settings.length, vocabulary];
  const inputs = {
    ...makeInputs(cpu.randn(shape, dtype, { seed: 1, std }), settings),
    counts: ints(
      new Int32Array(shape[0] * vocabulary).map((_, i) => [1, 2, 2 ** 30][i % 7] ?? 0),
      shape,
    ),
    slots: ints(settings.map((_, row) => settings.length - 2 - row)),
    masks: masksOf(vocabulary, [(token) => token % 3 === 0, (token) => token % 997 === 0]),
    maskRows: ints(settings.map((_, row) => [0, 1][row % 5] ?? -1)),
    biases: cpu.randn([1, vocabulary], "float32", { seed: 2 }),
    biasRows: ints(settings.map((_, row) => (row % 7 < 2 ? 0 : -1))),
  };
  const { out, counts } = await runGuarded(gpu, sample, { inputs }, placement);
  expect(await numbers(out)).toEqual(await numbers(sample(inputs)));
  expect(Buffer.compare(await counts.toBytes(), await inputs.counts.toBytes())).toBe(0);
}

describeGpu("sample", (gpu) => {
  test.each([
    [1, "float32", "contiguous"],
    [257, "float16", "permuted"],
    [3001, "bfloat16", "unaligned"],
    [9000, "float32", "padded"],
  ])("picks the reference's tokens from %i %s logits, %s", (vocabulary, dtype, placement) =>
    expectReference(gpu, vocabulary, dtype, 2, placement),
  );

  test.each([
    [248_320, "bfloat16", 3],
    [270_001, "float32", 1],
  ])(
    "picks the reference's tokens from %i %s logits [large]",
    (vocabulary, dtype, std) => expectReference(gpu, vocabulary, dtype, std),
    120_000,
  );
});

test("bad settings and inputs are refused", () => {
  expect(samplingSettings({ topK: 20, topP: 0.95 })).toEqual([1, 20, 0.95, 0, 0, 0, 1, 0]);
  for (const bad of [
    { temperature: -1 },
    { topK: 1.5 },
    { topP: 2 },
    { minP: NaN },
    { repetitionPenalty: 0 },
    { top_k: 1 },
    { topP: null },
  ])
    expectFailure(() => samplingSettings(bad), "ERR_ARGUMENT", Object.keys(bad)[0]);
  const inputs = { ...makeInputs([1, 2], [{}]), counts: ints([0, 0, 0, 0], [2, 2]) };
  expectFailure(() => sample(inputs), "ERR_ARGUMENT", "given together");
  expectFailure(() => sample.definition.checkIndices(inputs, () => [1, 1]), "ERR_INDEX", "holds 1 twice");
  const plain = makeInputs(repeated(33, 0), [{}]);
  expectFailure(() => sample({ ...plain, masks: ints([1, 1], [1, 2]) }), "ERR_ARGUMENT", "masks and maskRows");
  expectFailure(() => sample({ ...plain, biasRows: ints([0]) }), "ERR_ARGUMENT", "biases and biasRows");
  expectFailure(() => sample({ ...plain, masks: ints([1], [1, 1]), maskRows: ints([0]) }), "ERR_SHAPE", "masks");
  const masked = { ...plain, masks: ints([1, 1], [1, 2]) };
  expectFailure(() => sample.definition.checkIndices(masked, () => [1]), "ERR_INDEX", "maskRows[0] is 1");
});
