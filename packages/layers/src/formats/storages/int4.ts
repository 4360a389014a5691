// INT4 in groups: compressed-tensors' `pack-quantized`, and the layouts of gptq.ts.
import { Checkpoint, ceilDiv, FLOATS } from "@warpfuse/core/kit";
import {
  fieldsOf,
  groupsOf,
  INPUT_SCALES,
  type LayerTensors,
  type Quantization,
  quantizationOf,
  refuseOtherTensors,
  type Storage,
} from "#checkpoint-kit";
import { checkGroup, withAdvice } from "./declarations.ts";
import { expectFourBits, type FourBitFormat, INT4_GROUPS, readGrouping } from "./fourBitLayer.ts";
import { declarationOf, isPackedMethod, readQweight } from "./gptq.ts";
import { expectHeader, readIntegers } from "./headers.ts";

const TENSORS = ["weight_packed", "weight_scale", "weight_shape", "weight_zero_point", "weight_g_idx"];

const WEIGHTS = { strategy: ["group", "channel", undefined], group_size: [...INT4_GROUPS, -1, undefined] };

/** The config's groups of four-bit integers, checked. */
function int4Groups(quantization: Quantization): Quantization[] {
  const groups = groupsOf(quantization).filter(({ fields }) => {
    const { type = "int", num_bits } = fieldsOf(fields.weights);
    return type === "int" && num_bits === 4;
  });
  for (const group of groups) withAdvice(() => checkGroup(quantization, group, "pack-quantized", WEIGHTS));
  return groups;
}

function promisesZeros(layer: LayerTensors): boolean {
  const quantization = quantizationOf(Checkpoint.of(layer.file.metadata));
  const groups = quantization ? int4Groups(quantization) : [];
  return groups.length > 0 && groups.every(({ fields }) => fieldsOf(fields.weights).symmetric === false);
}

async function readPacked(layer: LayerTensors): Promise<FourBitFormat> {
  refuseOtherTensors(layer, [...TENSORS, ...INPUT_SCALES]);
  const [outputs, words] = expectHeader(layer, "weight_packed", ["int32"], ["N", "K / 8"]);
  const [, inputs] = layer.names.includes("weight_shape")
    ? await readIntegers(layer, "weight_shape", 2)
    : [0, 8 * words];
  if (words !== ceilDiv(inputs, 8)) expectFourBits(layer, (32 * words) / inputs);
  const [, count] = expectHeader(layer, "weight_scale", FLOATS, [outputs, "groups"]);
  const hasZeros = promisesZeros(layer) || layer.names.includes("weight_zero_point");
  if (hasZeros) expectHeader(layer, "weight_zero_point", ["int32"], [ceilDiv(outputs, 8), count]);
  return {
    weightFormat: "w4a16",
    shape: [outputs, inputs],
    tensors: { codes: "weight_packed", scales: "weight_scale", ...(hasZeros && { zeros: "weight_zero_point" }) },
    layout: "rows",
    hasZeros,
    hasGlobalScale: false,
    ...(await readGrouping(layer, inputs, { scales: "weight_scale", count, index: "weight_g_idx" })),
  };
}

export const w4a16Storage: Storage<FourBitFormat> = {
  claims: ({ names, headerOf }) =>
    names.includes("qweight") || (names.includes("weight_packed") && headerOf("weight_packed").dtype !== "uint8"),

  read: (layer) => (layer.names.includes("qweight") ? readQweight(layer) : readPacked(layer)),

  isDeclaredBy: (scheme) => (isPackedMethod(scheme) ? Boolean(declarationOf(scheme)) : int4Groups(scheme).length > 0),
};
