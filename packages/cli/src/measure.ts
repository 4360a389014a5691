import type { Device } from "@warpfuse/core";
import { type Problem, Trial, type Workload } from "@warpfuse/core/kit";
import { progress, showProblem } from "./output.ts";

export interface Measurement {
  readonly op: string;
  readonly shape: Problem;
  readonly microseconds: number;
  readonly bytes: number;
  readonly operations?: number;
  /** How the result differed from the CPU reference, if it did. */
  readonly fault?: string;
}

export interface Method {
  readonly variants?: Workload["variants"];
  /** Whether the GPU is held at its power limit. */
  readonly sustained?: boolean;
}

/** Checks and times one problem. Of its variants, the slowest counts. */
export async function measure(
  device: Device,
  workload: Workload,
  shape: Problem,
  { variants = workload.variants, sustained = false }: Method = {},
): Promise<Measurement> {
  using _ = progress(`${workload.op.name} ${showProblem(shape)}`);
  let microseconds = 0;
  let fault: string | undefined;
  for (const variant of variants ?? [{}]) {
    using trial = new Trial(device, workload, { ...shape, ...variant });
    fault ??= await trial.check();
    microseconds = Math.max(microseconds, await trial.time(undefined, sustained));
  }
  device.trim();
  const work = { bytes: workload.bytes(shape), operations: workload.operations?.(shape) };
  return { op: workload.op.name, shape, microseconds, ...work, fault };
}

/** Reports each wrong result, and sets exit status 1 if there is one. */
export function reportFaults(measurements: readonly Measurement[]): void {
  for (const { op, shape, fault } of measurements) {
    if (!fault) continue;
    console.error(`warpfuse: ${op} ${showProblem(shape)} differs from the CPU reference: ${fault}`);
    process.exitCode = 1;
  }
}
