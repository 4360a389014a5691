import type { CpuBackend } from "../cpu/CpuBackend.ts";
import { HostTensor } from "../cpu/HostTensor.ts";
import type { CudaBackend } from "../cuda/CudaBackend.ts";
import type { Operand } from "../cuda/Operand.ts";
import { PackedLaunch } from "../cuda/PackedLaunch.ts";
import type { Region } from "../runtime/Backend.ts";
import type { Device } from "../runtime/Device.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import type { CheckedCall } from "./checkCall.ts";
import type { OpDefinition } from "./OpDefinition.ts";
import type { PlannedWork } from "./planCall.ts";

const ZERO = new Uint8Array(4);

/** Queues a call, given the region of each input and result slot. */
export type Executor = (regions: Region[]) => void;

export function referenceExecutor(definition: OpDefinition, call: CheckedCall, { runtime }: Device): Executor {
  return (regions) => {
    const onHost = (operands: Readonly<Record<string, Operand>>): Record<string, HostTensor> =>
      Object.fromEntries(Object.entries(operands).map(([name, { slot }]) => [name, new HostTensor(regions[slot])]));
    const hostCall = { inputs: onHost(call.inputs), results: onHost(call.results), options: call.options };
    (runtime.backend as CpuBackend).enqueue(runtime.current.stream, () => definition.reference(hostCall));
  };
}

export function kernelExecutor(
  definition: OpDefinition,
  call: CheckedCall,
  device: Device,
  { plan, scratches, libraryCall }: PlannedWork,
  constants: readonly Tensor[],
): Executor {
  const { runtime } = device;
  const backend = runtime.backend as CudaBackend;
  const launches = plan.launches.map((launch) => new PackedLaunch(backend, definition.kernels, launch));
  const inputCount = Object.keys(call.inputs).length;
  const copies = scratches.flatMap(({ operand, replaces }) => (replaces ? [{ operand, replaces }] : []));
  const zeroed = scratches.filter(({ isZeroed }) => isZeroed);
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
      for (const { operand } of scratches) temporaries.push(device.allocate(operand.layout));
      for (const temporary of temporaries) regions.push(temporary.use());

      for (const { operand } of zeroed) runtime.fill(regionOf(operand), ZERO);
      for (const { operand, replaces } of copiesIn) runtime.copy(regionOf(operand), regionOf(replaces));
      const addresses = regions.map((region) => region.address);
      for (const launch of launches) launch.run(runtime.current.stream, addresses);
      libraryCall?.(backend.ordinal, runtime.current.stream, (operand) => regionOf(operand).address);
      for (const { operand, replaces } of copiesOut) runtime.copy(regionOf(replaces), regionOf(operand));
    } finally {
      for (const temporary of temporaries) temporary.dispose();
    }
  };
}
