import { expect } from "vitest";
import { packParams } from "../dist/cuda/packParams.js";
import type { DeviceInfo, OpMembers, Plan } from "../dist/index.js";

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
