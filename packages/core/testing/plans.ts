import { expect } from "vitest";
import { packParams } from "../dist/cuda/packParams.js";
import { type DeviceInfo, H100, type OpMembers, type Plan, RTX_4090 } from "../dist/index.js";
import type { Arguments } from "../dist/kit.js";
import { isRefusal } from "../dist/op/planCall.js";

/** Checks a plan against the compiled kernels' descriptions and the target's limits. Needs nvcc's build, not a GPU. */
export function expectLaunchable({ definition }: Pick<OpMembers, "definition">, plan: Plan, target: DeviceInfo): void {
  expect(plan.launches.length).toBeGreaterThan(0);
  for (const { kernel, grid, params, ...block } of plan.launches) {
    const description = definition.kernels.describe(kernel);
    packParams(new DataView(new ArrayBuffer(description.params.bytes)), description.params, params);
    expect(block.sharedBytes ?? description.sharedBytes).toBeLessThanOrEqual(target.sharedMemoryPerBlock);
    expect(block.threads ?? description.threads).toBeLessThanOrEqual(1024);
    const [x, ...others] = "waves" in grid ? [Math.min(grid.atMost, grid.waves * 32 * target.smCount)] : grid;
    expect(x).toSatisfy((size: number) => size >= 1 && size < 2 ** 31);
    for (const size of others) expect(size).toSatisfy((it: number) => it >= 1 && it < 2 ** 16);
  }
}

/** Plans a call for the tuned and the portable path, wherever its tensors are. */
export function expectPlansFit(op: OpMembers, { inputs, options }: Arguments): void {
  for (const target of op.definition.kernels.isBuilt ? [H100, RTX_4090] : []) {
    const plan = op.planFor(target, inputs, options);
    if (plan.launches.length > 0) expectLaunchable(op, plan, target);
  }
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
