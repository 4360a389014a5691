import { cpu, describeDevices, expectFailure, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { acceptDrafts, copyRows, placeTokens, rescoreLogits } from "../dist/index.js";

const list = (...values) => cpu.tensor(values, [values.length], "int32");
const table = (...rows) => cpu.tensor(rows.flat(), [rows.length, rows[0].length], "int32");
const PLACEMENTS = ["contiguous", "unaligned", "permuted"];

describeDevices("a step's bookkeeping", (device) => {
  async function run(op, call, placement?) {
    const results = Object.entries(await runGuarded(device, op, call, placement));
    return Object.fromEntries(await Promise.all(results.map(async ([name, it]) => [name, [...(await it.toArray())]])));
  }

  test.each(PLACEMENTS)("acceptDrafts stops at a wrong draft, an end token or the limit (%s)", async (placement) => {
    const inputs = {
      sampled: table(...Array(6).fill([1, 2, 3])),
      drafts: table([1, 2], [1, 0], [0, 2], [1, 2], [1, 2], [1, 2]),
      lengths: list(10, 10, 10, 10, 10, 0),
      limits: list(99, 99, 99, 99, 11, 99),
      endTokens: table([-1, -1], [3, -1], [-1, 2], [0, 2], [-1, -1], [-1, -1]),
      counts: table([0, 0, 5, 0], [0, 0, 0, 0]),
      slots: list(-1, 0, -1, 1, -1, -1),
    };
    expect(await run(acceptDrafts, { inputs }, placement)).toEqual({
      tokens: [1, 2, 3, 1, 2, -1, 1, -1, -1, 1, 2, -1, 1, -1, -1, -1, -1, -1],
      length: [13, 12, 11, 0, 0, 0],
      accepted: [3, 2, 1, 0, 0, 0],
      token: [3, 2, 1, 0, 0, 0],
      row: [2, 4, 6, -1, -1, -1],
      counts: [0, 1, 6, 0, 0, 1, 1, 0],
    });
  });

  test("acceptDrafts takes no drafts and no end tokens, and more sequences than a block has threads", async () => {
    const [count, none] = [300, cpu.zeros([300, 0], "int32")];
    const ids = Array.from({ length: count }, (_, n) => n);
    const lengths = { lengths: list(...ids), limits: list(...ids.map(() => 999)) };
    const inputs = { sampled: list(...ids).reshape([count, 1]), drafts: none, endTokens: none, ...lengths };
    expect(await run(acceptDrafts, { inputs })).toMatchObject({ tokens: ids.with(0, -1), row: ids.with(0, -1) });
  });

  test.each(PLACEMENTS)("placeTokens crosses pages, and nothing goes past the table (%s)", async (placement) => {
    const inputs = { lengths: list(4, 0, 7, 4), pageTable: table([5, 2], [1, 1], [0, 3], [6, -1]) };
    expect(
      await run(placeTokens, { inputs, options: { width: 3, pageSize: 4 }, hasBadIndex: true }, placement),
    ).toEqual({
      positions: [3, 4, 5, 0, 0, 0, 6, 7, 0, 3, 4, 5],
      cacheRows: [23, 8, 9, -1, -1, -1, 14, 15, -1, 27, -1, -1],
      keys: [4, 5, 6, 0, 0, 0, 7, 8, 0, 4, 5, 6],
    });
    const shifted = { inputs: { ...inputs, shifts: list(-2, -1, -5, 0) }, options: { width: 1, pageSize: 4 } };
    expect(await run(placeTokens, shifted, placement)).toMatchObject({
      positions: [1, 0, 1, 3],
      cacheRows: [23, -1, 14, 27],
    });
  });

  test("placeTokens may fill the table, and takes padding where there is none", async () => {
    const options = { width: 3, pageSize: 4 };
    const inputs = { lengths: list(6), pageTable: table([5, 2]) };
    expect(await run(placeTokens, { inputs, options })).toMatchObject({ cacheRows: [9, 10, 11] });
    const padding = { lengths: list(0), pageTable: cpu.zeros([1, 0], "int32") };
    expect(await run(placeTokens, { inputs: padding, options })).toMatchObject({ cacheRows: [-1, -1, -1] });
  });

  test.each([
    [2, [1, 1], true],
    [1, [1, 3], true],
    [1, [2, 3], false],
    [-1, [1, 3], false],
  ])("acceptDrafts reports what it cannot count: slot %i, tokens %j", async (slot, sampled, hasBadIndex) => {
    const inputs = { sampled: table(sampled), drafts: table([1]), lengths: list(1), limits: list(9) };
    const counting = { endTokens: table([-1]), counts: cpu.zeros([2, 3], "int32"), slots: list(slot) };
    const { token } = await run(acceptDrafts, { inputs: { ...inputs, ...counting }, hasBadIndex });
    expect(token).toEqual([sampled[0] === 1 ? sampled[1] : sampled[0]]);
  });

  test.each(PLACEMENTS)("copyRows reads zeros and writes nothing outside its tables (%s)", async (placement) => {
    const tables = () => ({ source: table([1, 2], [3, 4], [5, 6]), target: table([9, 9], [9, 9], [9, 9]) });
    const copied = async (rows, hasBadIndex = false) =>
      (await run(copyRows, { inputs: { ...tables(), ...rows }, hasBadIndex }, placement)).target;
    expect(await copied({ from: list(2, -1, 3) }, true)).toEqual([5, 6, 0, 0, 0, 0]);
    expect(await copied({ to: list(2, -1, 3) }, true)).toEqual([9, 9, 9, 9, 1, 2]);
    expect(await copied({ from: list(1), to: list(0) })).toEqual([3, 4, 9, 9, 9, 9]);
  });

  test.each([
    [70_000, 8, "contiguous"],
    [300, 40, "permuted"],
    [5, 1288, "unaligned"],
  ])("rescoreLogits makes each group's best of %i tokens exact (width %i, %s)", async (count, width, placement) => {
    // Small whole numbers make ties, and sums that no order rounds.
    const values = (length, step) => Array.from({ length }, (_, i) => ((i * step + (i >> 5) * (i >> 9)) % 13) - 6);
    const scores = values(2 * count, 7)
      .with(1, NaN)
      .with(2, -Infinity)
      .with(-1, 7);
    const x = values(2 * width, 3);
    const weight = values(count * width, 5);
    const inputs = {
      logits: cpu.tensor(scores, [2, count], "float32"),
      x: cpu.tensor(x, [2, width], "bfloat16"),
      weight: cpu.tensor(weight, [count, width], "bfloat16"),
    };
    const want = [...scores];
    for (const row of [0, 1]) {
      const scoreOf = (token) => (Number.isFinite(scores[row * count + token]) ? scores[row * count + token] : -9);
      const order = [...Array(count).keys()].sort((a, b) => scoreOf(b) - scoreOf(a));
      const classes = new Set();
      const taken = Array(16).fill(0);
      for (const best of order) {
        if (classes.has(best % 4096) || taken[(best >> 3) % 16]++ >= 8) continue;
        classes.add(best % 4096);
        const weights = weight.slice(best * width, (best + 1) * width);
        want[row * count + best] = weights.reduce((sum, it, i) => sum + it * x[row * width + i], 0);
      }
    }
    expect((await run(rescoreLogits, { inputs }, placement)).logits).toEqual(want);
  });
});

test("misshapen tables, and indices that cannot be meant, are refused", () => {
  const [source, target] = [table([1], [2]), table([0], [0], [0])];
  expectFailure(() => copyRows({ source, target }), "ERR_SHAPE", "target");
  const repeated = () => copyRows.definition.checkIndices({ source, target, to: list(1, 1) }, () => [1, 1]);
  expectFailure(repeated, "ERR_INDEX", "holds 1 twice");
  const tooLong = () =>
    placeTokens.definition.checkIndices({ pageTable: source }, () => [3], { width: 3, pageSize: 4 });
  expectFailure(tooLong, "ERR_INDEX", "lengths[0] is 3");
  const [logits, x] = [cpu.zeros([1, 3], "float32"), cpu.zeros([1, 8], "bfloat16")];
  expectFailure(() => rescoreLogits({ logits, x, weight: x }), "ERR_SHAPE", "weight");
  const each = { lengths: list(1, 1), limits: list(2, 2), endTokens: source };
  expectFailure(() => acceptDrafts({ sampled: source, drafts: source, ...each }), "ERR_SHAPE", "drafts");
});
