import { expectFailure } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { gridFor } from "../dist/index.js";

test.each([
  [632, 424, 3136, 1e6, 23, 15],
  [70, 98, 1, 1e6, 2, 4],
  [32, 24, 7000, 1e6, 4, 3],
  [2048, 1024, 3136, 1e6, 50, 25],
])("a picture of %i x %i within %i to %i pixels has %i x %i tokens", (width, height, least, most, columns, rows) => {
  expect(gridFor({ width, height }, { side: 28, least, most })).toEqual({ rows, columns });
});

test("a picture that is over 200 times as long as it is wide is refused", () => {
  expectFailure(
    () => gridFor({ width: 2, height: 401 }, { side: 32, least: 1, most: 1e6 }),
    "ERR_ARGUMENT",
    "200 times",
  );
});
