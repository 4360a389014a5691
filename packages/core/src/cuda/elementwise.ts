// Plans for native/elementwise.cu. The target is operand slot 0, the source slot 1.
import { DTYPES, itemBytes } from "../dtypes/dtype.ts";
import { type Axis, mergeAxes, product } from "../tensor/Layout.ts";
import { KernelModule } from "./KernelModule.ts";
import { ceilDiv, divisor, type Launch, type Params, type ResidentGrid } from "./Launch.ts";
import { commonAlignment, type Operand } from "./Operand.ts";

export const coreKernels = new KernelModule("@warpfuse/core", new URL("../../lib/kernels.node", import.meta.url));

const THREADS = 256;
const MAX_RANK = 6;

function gridFor(count: number): ResidentGrid {
  return { waves: 32, atMost: ceilDiv(count, THREADS) };
}

/** The operands' axes in the order of the target's memory, so that its writes coalesce. */
function axesOf(operands: readonly Operand[]): Axis[] {
  const [{ shape, strides }] = operands;
  const order = [...shape.keys()].sort((a, b) => strides[b] - strides[a]);
  const permuted = operands.map((operand) => operand.permute(...order));
  const axes = mergeAxes(
    permuted[0].shape,
    permuted.map((operand) => operand.strides),
  );
  return axes.length > 0 ? axes : [{ size: 1, strides: operands.map(() => 1) }];
}

/** Regroups dense rows into the widest units that keep every access aligned. */
function inWidestUnits(operands: readonly Operand[]): { unit: number; axes: Axis[] } {
  const item = itemBytes(operands[0].dtype);
  const [inner, ...outer] = axesOf(operands);
  if (inner.strides.some((stride) => stride !== 1)) return { unit: item, axes: [inner, ...outer] };
  const steps = [inner.size, ...outer.flatMap((axis) => axis.strides)].map((count) => count * item);
  const unit = commonAlignment(...operands.map((operand) => operand.alignment), ...steps);
  const inUnits = (count: number): number => (count * item) / unit;
  const rows = outer.map(({ size, strides }) => ({ size, strides: strides.map(inUnits) }));
  return { unit, axes: [{ size: inUnits(inner.size), strides: inner.strides }, ...rows] };
}

/** One launch, unless more axes remain than the kernel walks: then one for each index of the longest-strided axis. */
function launchesOver(operands: readonly Operand[], plan: (operands: readonly Operand[]) => Launch): Launch[] {
  if (axesOf(operands).length <= MAX_RANK) return [plan(operands)];
  const [{ shape, strides }] = operands;
  const [outermost] = [...shape.keys()].filter((axis) => shape[axis] > 1).sort((a, b) => strides[b] - strides[a]);
  const slice = (index: number): Operand[] => operands.map((operand) => operand.narrow(outermost, index, 1));
  return Array.from({ length: shape[outermost] }, (_, index) => launchesOver(slice(index), plan)).flat();
}

function walking(kernel: string, axes: readonly Axis[], params: Params): Launch {
  const count = product(axes.map((axis) => axis.size));
  const padded = Array.from({ length: MAX_RANK }, (_, i) => axes[i] ?? { size: 1, strides: [0] });
  const walk = {
    count,
    rank: axes.length,
    sizes: padded.map((axis) => divisor(axis.size)),
    targetStrides: padded.map((axis) => axis.strides[0]),
    sourceStrides: padded.map((axis) => axis.strides[1] ?? 0),
  };
  return { kernel, grid: gridFor(count), params: { ...params, walk } };
}

export function planCopy(...operands: [target: Operand, source: Operand]): Launch[] {
  return launchesOver(operands, ([target, source]) => {
    const targetType = DTYPES.indexOf(target.dtype);
    const sourceType = DTYPES.indexOf(source.dtype);
    const params = { target, source, targetType, sourceType };
    if (targetType !== sourceType) return walking("cast", axesOf([target, source]), params);
    const { unit, axes } = inWidestUnits([target, source]);
    return walking(`copy${unit}`, axes, params);
  });
}

export function planFill(whole: Operand, element: Uint8Array): Launch[] {
  const pattern = Buffer.alloc(8, element).readBigUInt64LE();
  return launchesOver([whole], ([target]) => {
    const { unit, axes } = inWidestUnits([target]);
    return walking(`fill${unit}`, axes, { target, pattern });
  });
}

export function planRandn(target: Operand, seed: number, deviation: number): Launch[] {
  const count = product(target.shape);
  const params = { target, dtype: DTYPES.indexOf(target.dtype), count, seed, deviation };
  return [{ kernel: "randn", grid: gridFor(ceilDiv(count, 2)), params }];
}
