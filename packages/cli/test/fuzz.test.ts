import { runProgram, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";

test("damaged files get a WarpfuseError or a warning, in bounded memory", () => {
  const program = `await import("${new URL("fuzzReaders.js", import.meta.url)}");`;
  const { status, stdout, stderr } = runProgram(program, { WARPFUSE_CACHE_DIR: temporaryFolder() }, [
    "--max-old-space-size=128",
  ]);
  expect(status, stderr).toBe(0);
  expect(stdout.match(/: [1-3]\d\d refused|: 400 refused/g), stdout).toHaveLength(6);
  expect(Number(stdout.match(/peak: (\d+)/)[1])).toBeLessThan(400);
});
