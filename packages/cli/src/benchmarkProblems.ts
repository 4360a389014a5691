import { type Device, device, WarpfuseError } from "@warpfuse/core";
import type { Problem, TargetGroup, Workload } from "@warpfuse/core/kit";
import { installedKernels, type KernelPackage, unknownOp } from "./installedKernels.ts";

export interface BenchmarkProblem {
  /** Without the scope. */
  readonly packageName: string;
  readonly group: TargetGroup;
  readonly workload: Workload;
  readonly shape: Problem;
}

/** Each shape of a package's groups, with its workload. */
export function problemsOf({
  name,
  targets,
  workloads,
}: Pick<KernelPackage, "name" | "targets" | "workloads">): BenchmarkProblem[] {
  return targets.flatMap((group) => {
    const workload = workloads.find(({ op }) => op.name === group.op) as Workload;
    return group.shapes.map((shape) => ({ packageName: name.split("/")[1], group, workload, shape }));
  });
}

/** The benchmark shapes of every installed kernel, or of the operation or package named. */
export async function benchmarkProblems(only?: string): Promise<BenchmarkProblem[]> {
  const all = (await installedKernels()).flatMap(problemsOf);
  const chosen = all.filter(({ packageName, group }) => only === undefined || [packageName, group.op].includes(only));
  if (only === undefined || chosen.length > 0) return chosen;
  throw unknownOp(
    only,
    all.map(({ group }) => group.op),
  );
}

export function gpuFor(command: string, name = process.env.WARPFUSE_DEVICE || "cuda"): Device {
  if (device(name).kind === "cuda") return device(name);
  throw new WarpfuseError("ERR_DEVICE", `${command} needs a GPU; \`warpfuse demo\` runs without one`);
}
