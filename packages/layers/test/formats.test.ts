import { cpu, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { bytesOf, joined, slice, stackableRuns } from "../dist/formats/matrices.js";

/** A format that the table lacks: words of eight codes, with a scale for each group, and perhaps permuted inputs. */
const format = {
  layouts: ({ group }) => ({
    codes: { dtype: "int32", covers: [1, 8] },
    scales: { dtype: "float32", covers: [1, group] },
  }),
  inputGroup: ({ order }) => order?.length,
};

function packed(rows, settings = { group: 32 }) {
  const counting = (columns, dtype) => cpu.tensor([...Array(rows * columns).keys()], [rows, columns], dtype);
  const tensors = { codes: counting(16, "int32"), scales: counting(128 / settings.group, "float32") };
  return { format, settings, shape: [rows, 128], tensors, name: "w" };
}

test("a format's layouts give its size", () => {
  expect(bytesOf(packed(4))).toBe(4 * (16 + 4) * 4);
});

test.each([
  [0, [0, 1], [1, 3]],
  [1, [0, 32], [32, 96]],
])("the slices of axis %i join to the whole", async (dim, ...ranges) => {
  const whole = packed(4);
  const parts = ranges.map((range) => slice(whole, dim, range));
  expect(parts[1].tensors.codes.shape).toEqual(dim === 0 ? [3, 16] : [4, 12]);
  for (const [role, tensor] of Object.entries(joined(parts, dim).tensors))
    await expectMatch(tensor, whole.tensors[role]);
});

test("only equal settings stack, and no slice parts a group or a permutation", () => {
  const permuted = (step) =>
    packed(2, { group: 32, order: Int32Array.from({ length: 128 }, (_, i) => (i * step) % 128) });
  const layers = [packed(1), packed(2), packed(1, { group: 64 }), permuted(3), permuted(3), permuted(5)];
  expect(stackableRuns(layers).map((run) => run.length)).toEqual([2, 1, 2, 1]);
  expectFailure(() => slice(packed(1), 1, [0, 48]), "ERR_SHAPE", '"w" cannot be cut at column 48');
  expectFailure(() => slice(permuted(3), 1, [0, 64]), "ERR_SHAPE", "permuted together");
});
