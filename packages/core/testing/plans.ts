import { expect } from "vitest";
import { packParams } from "../dist/cuda/packParams.js";
import { type DeviceInfo, H100, type OpMembers, type Plan, RTX_4090 } from "../dist/index.js";
import type { Arguments } from "../dist/kit.js";
import { isRefusal } from "../dist/op/planCall.js";

function expectGridsFit({ launches }: Plan, target: DeviceInfo): void {
  for (const { grid } of launches) {
    const [x, ...others] = "waves" in grid ? [Math.min(grid.atMost, grid.waves * 32 * target.smCount)] : grid;
    expect(x).toSatisfy((size: number) => size >= 1 && size < 2 ** 31);
    for (const size of others) expect(size).toSatisfy((it: number) => it >= 1 && it < 2 ** 16);
  }
}

/** Checks a plan against the compiled kernels' descriptions and the target's limits. Needs nvcc's build, not a GPU. */
export function expectLaunchable({ definition }: Pick<OpMembers, "definition">, plan: Plan, target: DeviceInfo): void {
  expect(plan.launches.length).toBeGreaterThan(0);
  expectGridsFit(plan, target);
  for (const { kernel, params, sharedBytes, threads } of plan.launches) {
    const description = definition.kernels.describe(kernel);
    packParams(new DataView(new ArrayBuffer(description.params.bytes)), description.params, params);
    expect(sharedBytes ?? description.sharedBytes).toBeLessThanOrEqual(target.sharedMemoryPerBlock);
    expect(threads ?? description.threads).toBeLessThanOrEqual(1024);
  }
}

const reportedUnbuilt = new Set<unknown>();

/**
 * Plans a call for the tuned and the portable path, wherever its tensors are. Without a native build it can check only
 * the grids, and says so.
 */
export function expectPlansFit(op: OpMembers, { inputs, options }: Arguments): void {
  const { name, kernels } = op.definition;
  for (const target of [H100, RTX_4090]) {
    const plan = op.planFor(target, inputs, options);
    if (kernels.isBuilt && plan.launches.length > 0) expectLaunchable(op, plan, target);
    else expectGridsFit(plan, target);
  }
  if (kernels.isBuilt || reportedUnbuilt.has(kernels)) return;
  reportedUnbuilt.add(kernels);
  console.warn(`${name}'s package has no native build, so its plans are not checked against its kernels`);
}

/** Those of `configs` that the inputs' device can run for this call. */
export function runnableConfigs(op: OpMembers, { inputs, options }: Arguments, configs: readonly object[]): object[] {
  const runnable = configs.filter((config) => {
    try {
      return op.plan(inputs, { ...options, config });
    } catch (error) {
      if (isRefusal(error)) return false;
      throw error;
    }
  });
  expect(runnable).not.toEqual([]);
  return runnable;
}
