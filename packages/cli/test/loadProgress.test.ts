import { expect, test } from "vitest";
import { showProgress } from "../dist/loadProgress.js";

const GIB = 2 ** 30;

test.each([
  [{ phase: "load" }, "Loading 4 GiB: 25%"],
  [{ files: ["a"], bytesPerSecond: 0 }, "Downloading 4 GiB: 25%, a"],
  [{ files: ["a"], bytesPerSecond: GIB }, "Downloading 4 GiB: 25%, 1 GiB/s, 3 s left, a"],
  [{ files: ["a", "b", "c"], bytesPerSecond: 2 ** 20 }, "Downloading 4 GiB: 25%, 1 MiB/s, 51 min left, a and 2 more"],
])("the progress %j is shown as %s", (state, line) => {
  expect(showProgress({ phase: "download", done: GIB, total: 4 * GIB, ...state })).toBe(line);
});
