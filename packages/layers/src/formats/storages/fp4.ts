// E2M1 codes, as compressed-tensors and ModelOpt name them: NVFP4 with E4M3 scales, and MXFP4 with powers of two.
import { FLOATS, product, shapeError, show } from "@warpfuse/core/kit";
import { INPUT_SCALES, type LayerTensors, refuseOtherTensors, type Storage } from "#checkpoint-kit";
import { declaresFloats } from "./declarations.ts";
import { expectWholeChunks, type FourBitFormat } from "./fourBitLayer.ts";
import { E8M0, expectHeader, scaleDtypeOf } from "./headers.ts";

/** These serve only four-bit activations. */
const UNUSED = [...INPUT_SCALES, "input_global_scale"];

const E4M3 = "float8_e4m3fn";

const codesOf = ({ names }: LayerTensors): string => (names.includes("weight_packed") ? "weight_packed" : "weight");

function holdsBytes(layer: LayerTensors): boolean {
  return layer.names.includes(codesOf(layer)) && layer.headerOf(codesOf(layer)).dtype === "uint8";
}

function readCodes(layer: LayerTensors, group: number, scaleDtypes: readonly string[], more: Record<string, string>) {
  const tensors = { codes: codesOf(layer), scales: "weight_scale", ...more };
  refuseOtherTensors(layer, [...Object.values(tensors), ...UNUSED]);
  const [outputs, bytes] = expectHeader(layer, tensors.codes, ["uint8"], ["N", "K / 2"]);
  expectWholeChunks(layer, 2 * bytes);
  expectHeader(layer, tensors.scales, scaleDtypes, [outputs, (2 * bytes) / group]);
  return { shape: [outputs, 2 * bytes], tensors, layout: "rows", group, hasZeros: false } as const;
}

export const nvfp4Storage: Storage<FourBitFormat> = {
  claims: (layer, description) =>
    !description && holdsBytes(layer) && (scaleDtypeOf(layer) === E4M3 || codesOf(layer) === "weight_packed"),

  read(layer) {
    const [role, name] =
      codesOf(layer) === "weight" ? ["globalScale", "weight_scale_2"] : ["inverseGlobalScale", "weight_global_scale"];
    const codes = readCodes(layer, 16, [E4M3], { [role]: name });
    if (product(expectHeader(layer, name, FLOATS)) !== 1)
      throw shapeError(`${show(layer.nameOf(name))} must be one value`);
    return { ...codes, weightFormat: "nvfp4", scaleDtype: E4M3, hasGlobalScale: true };
  },

  isDeclaredBy: (scheme) =>
    declaresFloats(scheme, {
      bits: 4,
      group: 16,
      format: "nvfp4-pack-quantized",
      algorithms: ["NVFP4", "W4A16_NVFP4"],
    }),
};

export const mxfp4Storage: Storage<FourBitFormat> = {
  claims: (layer, description) => !description && holdsBytes(layer) && E8M0.includes(scaleDtypeOf(layer)),

  read: (layer) => ({
    ...readCodes(layer, 32, E8M0, {}),
    weightFormat: "mxfp4",
    scaleDtype: "float8_e8m0fnu",
    hasGlobalScale: false,
  }),

  isDeclaredBy: (scheme) =>
    declaresFloats(scheme, {
      bits: 4,
      group: 32,
      format: "mxfp4-pack-quantized",
      algorithms: ["MXFP4", "W4A16_MXFP4"],
    }),
};
