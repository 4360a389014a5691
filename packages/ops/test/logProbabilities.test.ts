import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { logProbabilities } from "../dist/index.js";

const ints = (...values) => cpu.tensor(values, [values.length], "int32");

describeDevices("logProbabilities", (device) => {
  test.each(["contiguous", "permuted"])(
    "gives known values, ties in order, and zeros for padding (%s)",
    async (placement) => {
      const row = [0.2, 0, 0.5, 0.2, 0.1, NaN].map((it) => Math.log(it) + 90);
      const inputs = { logits: cpu.tensor([...row, ...row], [2, 6], "float32"), tokens: ints(4, -1) };
      const { chosen, ids, values } = await runGuarded(
        device,
        logProbabilities,
        { inputs, options: { top: 3 } },
        placement,
      );
      const shares = async (it) => Array.from(await it.toArray(), (value) => Number(Math.exp(value).toFixed(4)));
      expect([await shares(chosen), await shares(values)]).toEqual([
        [0.1, 1],
        [0.5, 0.2, 0.2, 1, 1, 1],
      ]);
      expect([...(await ids.toArray())]).toEqual([2, 0, 3, 0, 0, 0]);
    },
  );

  test("reports a token past the logits, which would otherwise seem certain", async () => {
    await runGuarded(device, logProbabilities, {
      inputs: { logits: cpu.zeros([1, 4], "float32"), tokens: ints(4) },
      hasBadIndex: true,
    });
  });
});

describeGpu("logProbabilities", (gpu) => {
  test.each([
    [70_001, 20],
    [1025, 256],
    [7, 0],
  ])("agrees with the reference on %i logits, and their top %i", async (vocabulary, top) => {
    const logits = cpu.randn([3, vocabulary], "float32", { seed: 1, std: 3 });
    // One thread holds all of these.
    for (let i = 5; i < vocabulary; i += 8192) logits.select(0, 1).narrow(0, i, 1).fill(20);
    const inputs = { logits, tokens: ints(0, vocabulary - 1, 5) };
    const [got, want] = [
      await runGuarded(gpu, logProbabilities, { inputs, options: { top } }),
      logProbabilities(inputs, { top }),
    ];
    await expectMatch(got.ids, want.ids);
    for (const name of ["chosen", "values"]) await expectMatch(got[name], want[name], { rowError: 1e-5 });
  });
});

test("logProbabilities refuses more of the likeliest than there are", () => {
  const inputs = { logits: cpu.zeros([1, 4], "float32"), tokens: ints(0) };
  expectFailure(() => logProbabilities(inputs, { top: 5 }), "ERR_SHAPE", "from top (5)");
});
