// The layers that PyTorch ran for cases/.
import { scope } from "@warpfuse/core";
import { loadFluxSingleBlock, loadGatedDeltaNet, loadMla } from "../dist/index.js";

export const pathOf = (name) => new URL(`cases/${name}.safetensors`, import.meta.url).pathname;
export const ints = (device, values, shape = [values.length]) => device.tensor(values, shape, "int32");

/** Each layer's loader, and its result for the case's inputs. */
export const LAYERS = {
  flux: [loadFluxSingleBlock, (layer, { x, condition, cos, sin }) => layer.forward({ x, condition, cos, sin })],
  gdn: [
    loadGatedDeltaNet,
    (layer, { x }) => {
      using pool = layer.createPool(2);
      return layer.prefill({ x, pool, slots: ints(x.device, [1]), cuSeqlens: ints(x.device, [0, x.shape[0]]) });
    },
  ],
  mla: [loadMla, (layer, { x, cos, sin }) => layer.forward({ x, cos, sin }).out],
};
// This case's convolution has a bias.
LAYERS["qwen3-next"] = [
  (file, prefix, options) => loadGatedDeltaNet(file, prefix, { keyHeadSize: 32, ...options }),
  LAYERS.gdn[1],
];

export async function resultOf(name, file, options) {
  using layer = await LAYERS[name][0](file, "layer", options);
  return scope(() => LAYERS[name][1](layer, file.tensors));
}
