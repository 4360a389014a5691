import { H100, RTX_4090 } from "@warpfuse/core";
import { expectFailure, expectLaunchable, seeded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { chooseTileSchedule } from "../dist/gemm-kit/tileSchedule.js";
import { int8Gemm, quantizeInt8 } from "../dist/index.js";

const sketch = (dtype, ...shape) => ({ dtype, shape });
const sizes = (m, n, k) => ({
  a: sketch("int8", m, k),
  aScale: sketch("float32", m),
  weight: sketch("int8", n, k),
  weightScale: sketch("float32", n),
});

test.each([
  [
    [4096, 3072, 3200],
    { program: "hopper", config: { tile: "128x256", schedule: "regular", cluster: 2 }, scratchBytes: 0 },
  ],
  [[4608, 3072, 15488], { program: "hopper", config: { schedule: "stream-k" } }],
  [[256, 4096, 4224], { config: { tile: "128x64", schedule: "regular" } }],
  [[512, 3072, 12416], { config: { tile: "128x128", schedule: "regular" } }],
  [[32, 4096, 4096], { program: "few-rows", scratchBytes: 0 }],
  [[33, 4096, 4096], { program: "streamed", scratchBytes: 0 }],
  [[5, 3072, 24], { program: "streamed", copies: [{ operand: "a" }, { operand: "weight" }] }],
])("%j is planned as %j", (shape, wanted) => {
  expect(int8Gemm.planFor(H100, sizes(...shape))).toMatchObject(wanted);
});

test.each([H100, RTX_4090])("INT4 weights are read as they are, in one launch, on $name", (target) => {
  const packed = { ...sizes(4096, 3072, 3200), weight: sketch("uint8", 3072, 1600) };
  const { launches, scratchBytes } = int8Gemm.planFor(target, packed, { weightFormat: "int4" });
  expect([launches.length, scratchBytes]).toEqual([1, 0]);
});

test.each([
  [
    [1, 1, 2],
    ["a", "weight"],
  ],
  [
    [1, 1, 40],
    ["a", "weight"],
  ],
  [[1, 40, 48], []],
  [[40, 1, 48], []],
])("a lone row is copied only if it ends inside a vector: %j copies %j", (shape, copied) => {
  const { copies } = int8Gemm.planFor(RTX_4090, sizes(...shape));
  expect(copies.map(({ operand }) => operand).filter((it) => it !== "out")).toEqual(copied);
});

test("the table serves its own shapes, and the cost model the rest", () => {
  expect([256, 257].map((m) => int8Gemm.planFor(H100, sizes(m, 4096, 4096)).source)).toEqual(["table", "heuristic"]);
});

test("what a GPU cannot run is refused", () => {
  expectFailure(
    () => int8Gemm.planFor(RTX_4090, sizes(64, 64, 64), { config: { schedule: "stream-k" } }),
    "ERR_CONFIG",
    "no wgmma",
  );
  expectFailure(
    () => int8Gemm.planFor(H100, sizes(64, 64, 64), { config: { tile: "few-rows" } }),
    "ERR_CONFIG",
    "config.tile",
  );
});

/** The steps that each tile gets when every worker walks the schedule as stream_k.cuh does. */
function stepsByTile({ workers, steps, wholeTiles, sharedTiles, share }) {
  const done = [];
  for (let worker = 0; worker < workers; worker++) {
    for (let tile = worker; tile < wholeTiles; tile += workers) done[tile] = (done[tile] ?? 0) + steps;
    for (let step = worker * share; step < Math.min((worker + 1) * share, sharedTiles * steps); step++) {
      const tile = wholeTiles + Math.floor(step / steps);
      done[tile] = (done[tile] ?? 0) + 1;
    }
  }
  return done;
}

test("stream-K's workers cover the whole product, and no share is longer than two tiles", () => {
  const choose = seeded(1);
  for (let i = 0; i < 500; i++) {
    const problem = {
      rows: choose.integer(1, 5000),
      weightRows: choose.integer(1, 5000),
      depth: choose.integer(1, 20_000),
    };
    const { tileColumns, cluster, schedule } = chooseTileSchedule(
      problem,
      132,
      {
        schedule: "stream-k",
        pieces: choose.oneOf(1, 2, 3, 4, 8),
      },
      ["128x256", "128x128", "128x64"],
    );
    const tiles = Math.ceil(problem.rows / (128 * cluster)) * Math.ceil(problem.weightRows / tileColumns);
    const done = stepsByTile(schedule);
    expect([done.length, ...new Set(done)]).toEqual([tiles, Math.ceil(problem.depth / 128)]);
    expect(schedule.share).toBeLessThanOrEqual(2 * schedule.steps);
    expect(schedule.workers * cluster).toBeLessThanOrEqual(132);
  }
});

test.skipIf(!int8Gemm.definition.kernels.isBuilt).each([H100, RTX_4090])("plans fit the kernels on $name", (target) => {
  for (const shape of [
    [1, 18432, 3072],
    [512, 3072, 12288],
    [32_769, 65_536, 16],
    [3, 4, 0],
  ]) {
    expectLaunchable(int8Gemm, int8Gemm.planFor(target, sizes(...shape)), target);
    const packed = { ...sizes(...shape), weight: sketch("uint8", shape[1], shape[2] / 2) };
    expectLaunchable(
      int8Gemm,
      int8Gemm.planFor(target, packed, { weightFormat: "int4", activation: "swiglu" }),
      target,
    );
  }
  expectLaunchable(
    quantizeInt8,
    quantizeInt8.planFor(target, { x: sketch("float32", 9, 2 ** 17) }, { rotate: 4096 }),
    target,
  );
});
