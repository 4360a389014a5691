import type { CpuBackend } from "../cpu/CpuBackend.ts";
import { HostTensor } from "../cpu/HostTensor.ts";
import type { CudaBackend } from "../cuda/CudaBackend.ts";
import { roundUp } from "../cuda/Launch.ts";
import { type Operand, VECTOR_BYTES } from "../cuda/Operand.ts";
import { PackedLaunch } from "../cuda/PackedLaunch.ts";
import type { Region } from "../runtime/Backend.ts";
import type { Device } from "../runtime/Device.ts";
import { Layout } from "../tensor/Layout.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import { attributed } from "../WarpfuseError.ts";
import type { CheckedCall } from "./checkCall.ts";
import type { OpDefinition } from "./OpDefinition.ts";
import type { PlannedWork } from "./planCall.ts";

const ZERO = new Uint8Array(4);

/** Queues a call, given the region of each input and result slot. */
export type Executor = (regions: Region[]) => void;

export function cpuExecutor(definition: OpDefinition, call: CheckedCall, { runtime }: Device): Executor {
  const compute = definition.vectorised ?? definition.reference;
  return (regions) => {
    const onHost = (operands: Readonly<Record<string, Operand>>): Record<string, HostTensor> =>
      Object.fromEntries(Object.entries(operands).map(([name, { slot }]) => [name, new HostTensor(regions[slot])]));
    const hostCall = { inputs: onHost(call.inputs), results: onHost(call.results), options: call.options };
    (runtime.backend as CpuBackend).enqueue(runtime.current.stream, () => {
      try {
        definition.findFault?.(hostCall.inputs, call.options);
      } catch (error) {
        runtime.faults.report(attributed(definition.name, error) as Error);
      }
      compute.call(definition, hostCall);
    });
  };
}

export function kernelExecutor(
  definition: OpDefinition,
  call: CheckedCall,
  device: Device,
  { plan, scratches }: PlannedWork,
  constants: readonly Tensor[],
): Executor {
  const { runtime } = device;
  const backend = runtime.backend as CudaBackend;
  const launches = plan.launches.map((launch) => new PackedLaunch(backend, definition.kernels, launch));
  const inputCount = Object.keys(call.inputs).length;
  const copies = scratches.flatMap(({ operand, replaces }) => (replaces ? [{ operand, replaces }] : []));
  const zeroed = scratches.filter(({ zeros }) => zeros === "filled");
  const restored = scratches.filter(({ zeros }) => zeros === "restored");
  const restoredBytes = restored.reduce((sum, { operand }) => sum + operand.layout.byteLength, 0);
  // A kernel may move the whole vector in which the last row ends.
  const blocks = scratches.map(({ operand }) => new Layout("uint8", [roundUp(operand.layout.extent, VECTOR_BYTES)]));
  const flags = scratches.map(({ operand: { layout }, fault }): Region | undefined => {
    if (fault === undefined) return undefined;
    const address = runtime.faults.flagFor(`${definition.name}: ${fault}`, (count) => backend.shareWords(count));
    return { block: { address, bytes: 0 }, address, layout };
  });
  const copiesIn = copies.filter(({ replaces }) => replaces.slot < inputCount);
  const copiesOut = copies.filter(({ replaces }) => replaces.slot >= inputCount);

  return (regions) => {
    const regionOf = ({ slot, byteOffset, layout }: Operand): Region => {
      const { block, address } = regions[slot];
      return { block, address: address + byteOffset, layout };
    };
    const temporaries: Tensor[] = [];
    try {
      for (const constant of constants) regions.push(constant.use());
      let restoredSoFar = 0;
      for (const [i, { operand, zeros }] of scratches.entries()) {
        const { layout } = operand;
        const flag = flags[i];
        if (flag) {
          regions.push(flag);
        } else if (zeros === "restored") {
          const { block, address } = runtime.zeros(restoredBytes);
          regions.push({ block, address: address + restoredSoFar, layout });
          restoredSoFar += layout.byteLength;
        } else {
          temporaries.push(device.allocate(blocks[i]));
          const { block, address } = (temporaries.at(-1) as Tensor).use();
          regions.push({ block, address, layout });
        }
      }

      for (const { operand } of zeroed) runtime.fill(regionOf(operand), ZERO);
      for (const { operand, replaces } of copiesIn) runtime.copy(regionOf(operand), regionOf(replaces));
      const addresses = regions.map((region) => region.address);
      for (const launch of launches) launch.run(runtime.current.stream, addresses);
      for (const { operand, replaces } of copiesOut) runtime.copy(regionOf(replaces), regionOf(operand));
    } finally {
      for (const temporary of temporaries) temporary.dispose();
    }
  };
}
