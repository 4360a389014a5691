import { cpu, describeDevices, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { embedding } from "../dist/index.js";

describeDevices("embedding", (device) => {
  test.each([
    [8, "float16", "unaligned"],
    [576, "float32", "permuted"],
    [5120, "bfloat16", "padded"],
  ])("copies rows of %i %s values, %s, and reports an id past the table", async (size, dtype, placement) => {
    const [table, ids] = [cpu.randn([7, size], dtype, { seed: 1 }), [6, -1, 0, 7, 6, 2]];
    const values = Array.from(await table.toArray());
    const want = ids.flatMap((id) =>
      id >= 0 && id < 7 ? values.slice(id * size, (id + 1) * size) : Array(size).fill(0),
    );
    const { out } = await runGuarded(
      device,
      embedding,
      { inputs: { table, ids: cpu.tensor(ids, [6], "int32") }, hasBadIndex: true },
      placement,
    );
    await expectMatch(out, cpu.tensor(want, [6, size], dtype));
  });

  test("a table that starts at a later id gives zeros for the ids on both sides of it", async () => {
    const table = device.tensor([...Array(8).fill(1), ...Array(8).fill(2)], [2, 8], "bfloat16");
    const out = embedding({ table, ids: device.tensor([4, 5, 6, 7, -1], [5], "int32") }, { first: 5 });
    expect([...(await out.select(1, 7).toArray())]).toEqual([0, 1, 2, 0, 0]);
  });
});

test("embedding's check finds an id past the table, and lets padding by", () => {
  const check = (ids) => () => embedding.definition.checkIndices({ table: { shape: [7, 8] } }, () => ids, {});
  expectFailure(check([0, 7]), "ERR_INDEX", "ids[1] is 7");
  expect(check([-1, 6])).not.toThrow();
});
