import { type Tensor, type TensorFile, WarpfuseError } from "@warpfuse/core";
import { attributed, expectArguments, formatError, retain, show } from "@warpfuse/core/kit";
import { COMFY_STORAGES, linearFormat, tensorsUnder } from "#checkpoint-kit";
import { Int8Linear, type Int8Weights } from "./Int8Linear.ts";

const PARTS = ["weight", "weight_scale", "bias"];

/**
 * The layer whose tensors are named `PREFIX.weight` and so on, in ComfyUI's form or in compressed-tensors' symmetric
 * W8A8 with dynamic activations. The file's tensors may be disposed as soon as this returns.
 */
export async function loadInt8Linear(file: TensorFile, prefix: string): Promise<Int8Linear> {
  expectArguments("loadInt8Linear", arguments, 2);
  const held: Tensor[] = [];
  const hold = (tensor: Tensor): Tensor => held[held.push(tensor) - 1];
  try {
    const { nameOf, optional } = tensorsUnder(file, prefix);
    const tensors = { ...file.tensors };
    for (const name of [...PARTS, "comfy_quant"]) {
      const tensor = optional(name);
      if (tensor) tensors[nameOf(name)] = hold(retain(tensor));
    }
    const layer = tensorsUnder({ tensors, metadata: file.metadata }, prefix);
    const format = await linearFormat(layer, COMFY_STORAGES);
    const names = PARTS.map((name) => show(nameOf(name)));
    if (format.weightFormat === "fp8") {
      const advice = "FP8 layers load with @warpfuse/layers, and run on @warpfuse/float-gemm";
      throw new WarpfuseError("ERR_DTYPE", `${names[0]} must be int8, but is float8_e4m3fn; ${advice}`);
    }
    if (format.weightFormat === "float")
      throw formatError(`there is no ${names[1]}; for float weights, use quantizeLinear`);
    const { weightFormat, rotate } = format;
    const parts: Tensor[] = [];
    for (const name of PARTS.filter((it) => layer.names.includes(it))) parts.push(hold(await layer.fetch(name)));
    const [weight, weightScale, bias] = parts;
    return new Int8Linear({ weight, weightScale, bias, weightFormat, rotate } as Int8Weights, names);
  } catch (error) {
    throw attributed("loadInt8Linear", error);
  } finally {
    for (const tensor of held) tensor.dispose();
  }
}
