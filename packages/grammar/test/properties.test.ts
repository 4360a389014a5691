import { expect, test } from "vitest";
import { checkRandomSchemas } from "../testing/checkRandomSchemas.ts";
import { compiler, seeds, speaker } from "./small.ts";

test.each([0, 100, 200])("a grammar and a validator agree on random schemas, from seed %d", async (first) => {
  const counts = await checkRandomSchemas(compiler, speaker, seeds(100, first), 0.02);
  expect(counts.empty).toBeLessThan(25);
  expect(Math.min(counts.valid, counts.invalid, counts.walks)).toBeGreaterThan(250);
  expect(counts.wholeMasks).toBeGreaterThan(50);
});
