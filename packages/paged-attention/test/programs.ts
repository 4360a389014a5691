import { mapTensors, plainReference } from "@warpfuse/core/kit";
import { expectMatch, runGuarded, runnableConfigs } from "@warpfuse/testing";
import { pagedAttention } from "../dist/index.js";

export const reference = plainReference(pagedAttention);
export const TOLERANCES = { out: { rowError: 8e-3 }, lse: { absError: 1e-3 } };
const CONFIGS = [
  { program: "few-rows" },
  { program: "few-rows", early: 0 },
  { program: "many-rows" },
  { program: "many-rows", cluster: 1 },
  { program: "many-rows", cluster: 2 },
  { program: "mixed" },
];

export async function expectResults(got, want) {
  for (const name of ["out", "lse"]) await expectMatch(got[name], want[name], TOLERANCES[name], name);
}

export async function expectEveryProgram(device, inputs, want = reference(inputs), hasBadIndex = false) {
  const moved = { inputs: mapTensors(inputs, (it) => it.to(device)) };
  for (const config of device.kind === "cpu" ? [undefined] : runnableConfigs(pagedAttention, moved, CONFIGS)) {
    await expectResults(await runGuarded(device, pagedAttention, { inputs, options: { config }, hasBadIndex }), want);
  }
}

/** New tokens and keys: decoding, padding, a prompt, drafts and a chunk. */
export const MIXED = [
  [1, 1100],
  [0, 9],
  [90, 90],
  [4, 81],
  [30, 1040],
  [1, 1],
] as const;
