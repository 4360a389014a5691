import { readdirSync } from "node:fs";
import { autotune, H100, RTX_4090 } from "@warpfuse/core";
import { cpu, describeGpu, expectFailure, expectLaunchable, expectMatch, temporaryFolder } from "@warpfuse/testing";
import { afterEach, expect, test, vi } from "vitest";
import { createDraftLog, gdnCommit, gdnPrefill, gdnVerify, gdnVerifyDeferred } from "../dist/index.js";
import { workloads } from "../dist/workloads.js";
import { ints, pool, range, SMALL, tokens } from "./inputs.ts";

afterEach(() => vi.unstubAllEnvs());

const served = (form, order) => workloads[form].make(cpu, { batch: 8, state: "float32", order }, 0).inputs;

test.each(["values-fastest", "keys-fastest"])("views of one projection and a %s state need no copy", (order) => {
  for (const [form, op] of [gdnVerify, gdnVerifyDeferred].entries()) {
    const plan = op.planFor(H100, served(form, order));
    expect(plan).toMatchObject({
      program: "fixed-width",
      source: "table",
      copies: [],
      launches: [{ kernel: expect.stringContaining(order) }],
    });
    expect(op.planFor(RTX_4090, served(form, order)).source).toBe("heuristic");
  }
});

test.each([
  [0, true],
  [4, false],
])("lookahead %i and early %s reach the kernel", (lookahead, early) => {
  for (const [form, op] of [gdnVerify, gdnVerifyDeferred].entries()) {
    const [{ params }] = op.planFor(H100, served(form, "keys-fastest"), { config: { lookahead, early } }).launches;
    expect(params.prefetch).toMatchObject({ ahead: 132 * lookahead, isEarly: early });
  }
});

test.each([2, 3])("the prompts of workload %i need no copy", (index) => {
  const { op, make } = workloads[index];
  const { program, copies } = op.planFor(H100, make(cpu, { b: 2, tokens: 3 }, 0).inputs);
  expect([program, copies]).toEqual([op.name === "gdnChunked" ? "hopper" : "vectors", []]);
});

test("no config changes which block owns a part of the log", () => {
  const config = { valueTile: 8, warps: 2 };
  expectFailure(() => gdnVerifyDeferred.planFor(H100, served(1), { config }), "ERR_CONFIG", "a block takes exactly 64");
});

test.skipIf(!gdnVerify.definition.kernels.isBuilt).each([H100, RTX_4090])(
  "the largest heads fit the kernels on $name",
  (target) => {
    const size = { keyHeads: 1, heads: 1, keys: 256, values: 256 };
    const [draft, state, one] = [tokens(cpu, 8, size, 1), pool(cpu, 1, size, "bfloat16"), ints(cpu, [1])];
    const deferred = { state, log: createDraftLog(state, 8), slots: one, accepted: one };
    const calls = [
      [gdnVerify, { ...draft, state, slots: ints(cpu, range(8), [1, 8]), accepted: one }],
      [gdnVerifyDeferred, { ...draft, ...deferred }],
      [gdnCommit, deferred],
      [gdnPrefill, { ...draft, state, slots: one, cuSeqlens: ints(cpu, [0, 8]) }],
    ];
    for (const [op, inputs] of calls) expectLaunchable(op, op.planFor(target, inputs), target);
  },
);

describeGpu("autotune", (gpu) => {
  test("tunes a repeated call once, and leaves the state as one untuned run does [large]", async () => {
    const folder = temporaryFolder();
    vi.stubEnv("WARPFUSE_CACHE_DIR", folder);
    const layer = () => ({
      ...tokens(gpu, 4, SMALL, 1),
      state: pool(gpu, 4, SMALL),
      slots: ints(gpu, range(4), [2, 2]),
      accepted: ints(gpu, [1, 2]),
    });
    const [untuned, ...layers] = range(4, layer);
    const want = gdnVerify(untuned);

    const { result, rows } = await autotune(() => layers.map((inputs) => gdnVerify(inputs)));
    expect(rows).toMatchObject([
      { op: "gdnVerify", source: "measured", rejected: [], problem: { batch: 2, tokens: 4, width: 2 } },
    ]);
    expect(rows[0].candidates).toBeGreaterThan(10);
    expect(readdirSync(folder)).toHaveLength(1);
    for (const [i, { state }] of layers.entries()) {
      await expectMatch(state, untuned.state);
      await expectMatch(result[i], want);
    }
    expect(gdnVerify.plan(untuned)).toMatchObject({ source: "cache", config: rows[0].config });
    expect((await autotune(() => gdnVerify(untuned))).rows).toMatchObject([{ source: "cache" }]);
    expect((await autotune(() => gdnVerify(untuned), { force: true })).rows).toMatchObject([{ source: "measured" }]);
  });
});
