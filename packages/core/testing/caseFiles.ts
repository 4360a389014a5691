import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { loadTensors, type OpMembers } from "../dist/index.js";
import { plainReference } from "../dist/kit.js";
import { cpu, describeDevices } from "./devices.ts";
import { expectMatch } from "./expectations.ts";
import { runGuarded } from "./GuardedMemory.ts";

const WANT = "want.";

/**
 * Runs every case that tools/oracle wrote into `folder`, in each placement, on each device and on the plain reference.
 */
export function testCaseFiles(folder: URL, library: Readonly<Record<string, unknown>>): void {
  describeDevices("the oracle's cases", (device) => {
    for (const file of readdirSync(folder)) {
      test.each(["contiguous", "padded", "unaligned", "permuted", 1] as const)(`${file}, %s`, async (placement) => {
        const { tensors, metadata } = await loadTensors(new URL(file, folder), { device: cpu });
        const inputs = Object.fromEntries(Object.entries(tensors).filter(([name]) => !name.startsWith(WANT)));
        const call = { inputs, options: JSON.parse(metadata.options) };
        const op = library[metadata.op] as OpMembers;

        const tolerances = JSON.parse(metadata.compare);
        const dtypes = JSON.parse(metadata.outDtypes);
        for (const form of new Set(device === cpu ? [op, plainReference(op)] : [op])) {
          const results = await runGuarded(device, form, call, placement);
          expect(Object.keys(results).sort()).toEqual(Object.keys(tolerances).sort());
          for (const [name, result] of Object.entries(results)) {
            expect(result.dtype).toBe(dtypes[name] ?? tensors[WANT + name].dtype);
            await expectMatch(result, tensors[WANT + name], tolerances[name], `${name} (${metadata.why})`);
          }
        }
      });
    }
  });
}
