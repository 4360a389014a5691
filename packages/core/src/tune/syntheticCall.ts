import type { Operand } from "../cuda/Operand.ts";
import { type DType, isFloat, itemBytes } from "../dtypes/dtype.ts";
import { asOut } from "../measure/Trial.ts";
import type { Arguments } from "../measure/Workload.ts";
import type { CheckedCall } from "../op/checkCall.ts";
import type { OpDefinition, Tensors } from "../op/OpDefinition.ts";
import type { Device } from "../runtime/Device.ts";
import type { Tensor } from "../tensor/Tensor.ts";

function randomValues(device: Device, count: number, dtype: DType, seed: number): Tensor {
  if (isFloat(dtype)) return device.randn([count], dtype, { seed });
  if (itemBytes(dtype) > 1) return device.zeros([count], dtype);
  return device.randn([count], "int8", { seed, std: 32 }).view(dtype);
}

/** Random values with an operand's shape, strides and alignment. */
function lookalike(device: Device, { layout, dtype, alignment }: Operand, seed: number): Tensor {
  return randomValues(device, (layout.extent + alignment) / itemBytes(dtype), dtype, seed).alias(
    layout,
    alignment % 16,
  );
}

/** A call that plans as `call` does, on tensors of its own. The same seed gives the same values. Use it in a scope. */
export function syntheticCall(definition: OpDefinition, call: CheckedCall, device: Device, seed: number): Arguments {
  const like = (operands: Readonly<Record<string, Operand>>, standIns: Tensors = {}): Tensors =>
    Object.fromEntries(
      Object.entries(operands).map(([name, it]) => [
        name,
        standIns[name] ?? lookalike(device, it, 64 * seed + it.slot),
      ]),
    );
  const inputs = like(call.inputs, definition.tuning?.standIns?.(device, call.inputs));
  return { inputs, options: { ...call.options, out: asOut(like(call.results)) } };
}
