import { autotune } from "@warpfuse/core";
import { cpu } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { tune } from "../src/commands/tune.ts";

vi.mock("@warpfuse/core", async (original) => ({ ...(await original()), autotune: vi.fn() }));
vi.mock("../src/benchmarkProblems.ts", () => ({
  gpuFor: () => cpu,
  benchmarkProblems: () => [{ shape: {}, workload: { op: { name: "op" }, variants: [{ seed: 1 }, { seed: 2 }] } }],
}));

test.each([
  { force: true, isCached: true, searches: 1 },
  { force: true, isCached: false, searches: 1 },
  { force: false, isCached: true, searches: 0 },
])("variants of one problem are searched at most once: %j", async ({ force, isCached, searches }) => {
  let count = 0;
  vi.mocked(autotune).mockImplementation(async (_, options) => {
    const isSearched = options.force || (!isCached && count === 0);
    count += Number(isSearched);
    return { rows: [{ op: "op", problem: {}, source: isSearched ? "measured" : "cache" }] };
  });
  using log = vi.spyOn(console, "log").mockImplementation(() => {});
  await tune(undefined, { force, json: true });
  expect(count).toBe(searches);
  expect(JSON.parse(log.mock.calls[0][0]).rows).toMatchObject([{ source: searches ? "measured" : "cache" }]);
});
