import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { saveTensors } from "../dist/index.js";

test.each(["kept", "link"])("saveTensors leaves a read-only file as it is, by the name %s", async (name) => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "kept"), "old", { mode: 0o444 });
  symlinkSync("kept", join(folder, "link"));
  await expectFailure(saveTensors(join(folder, name), { x: cpu.zeros([1], "float32") }), "ERR_FILE", "is read-only");
  expect([readdirSync(folder), readFileSync(join(folder, name), "utf8")]).toEqual([["kept", "link"], "old"]);
});
