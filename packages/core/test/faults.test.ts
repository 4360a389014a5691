import { expectFailure } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { Faults } from "../dist/runtime/Faults.js";

test("each message has one flag, and raised flags fail one wait together", () => {
  const faults = new Faults();
  const words = new Int32Array(8);
  const flagFor = (message) => faults.flagFor(message, () => ({ address: 4096, words }));
  expect(["a", "b", "a", "c"].map(flagFor)).toEqual([4096, 4100, 4096, 4104]);
  faults.throwIfFound();
  words.fill(1, 1, 3);
  expectFailure(() => faults.throwIfFound(), "ERR_INDEX", /^b$/);
  faults.throwIfFound();
});
