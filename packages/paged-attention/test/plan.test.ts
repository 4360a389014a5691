import { H100, RTX_4090 } from "@warpfuse/core";
import { expect, test } from "vitest";
import { pagedAttention } from "../dist/index.js";

function planOf(target, batch: number, tokens: number, mostPages = 4096) {
  const cache = { shape: [5000, 64, 4, 256], dtype: "bfloat16" };
  const indices = (...shape) => ({ shape, dtype: "int32" });
  return pagedAttention.planFor(target, {
    q: { shape: [tokens, 24, 256], strides: [14336, 512, 1], dtype: "bfloat16" },
    kCache: cache,
    vCache: cache,
    pageTable: indices(batch, mostPages),
    seqlensKv: indices(batch),
    cuSeqlensQ: indices(batch + 1),
  });
}

test.each([
  [1, 1, ["few-rows", "merge"]],
  [64, 512, ["few-rows", "merge"]],
  [1, 4096, ["many-rows"]],
  [1, 100, ["many-rows", "few-rows", "merge"]],
  [17, 2048, ["many-rows", "few-rows", "merge"]],
])("%i sequences of %i tokens in all run %j, with no copy", (batch, tokens, kernels) => {
  for (const target of [H100, RTX_4090]) {
    const { launches, copies } = planOf(target, batch, tokens);
    expect(launches.map(({ kernel }) => kernel.split(".")[1] ?? kernel)).toEqual(kernels);
    expect(copies).toEqual([]);
  }
});

test("a call whose key tiles could overflow the schedule's count is refused", () => {
  expect(() => planOf(H100, 4096, 4096, 2 ** 20)).toThrow(/2\^32 tiles of keys/);
});
