// INT4 and INT8 in groups: compressed-tensors' `pack-quantized`, and the layouts of gptq.ts.
import { Checkpoint, ceilDiv, FLOATS, type JsonObject, shapeError, show } from "@warpfuse/core/kit";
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
import { bitsOf, type FourBitFormat, INT4_GROUPS, readGrouping, tagOfIntegers } from "./fourBitLayer.ts";
import { declarationOf, isPackedMethod, readQweight } from "./gptq.ts";
import { expectHeader, readIntegers } from "./headers.ts";

const TENSORS = ["weight_packed", "weight_scale", "weight_shape", "weight_zero_point", "weight_g_idx"];

const WEIGHTS = { strategy: ["group", "channel", undefined], group_size: [...INT4_GROUPS, -1, undefined] };

/** The config's groups of packed integers of this size, checked. Eight bits may be another format's. */
function packedGroups(quantization: Quantization, bits: number): Quantization[] {
  const groups = groupsOf(quantization).filter(({ fields }) => {
    const { type = "int", num_bits = 8 } = fieldsOf(fields.weights);
    const isPacked = bits === 4 || (fields.format ?? quantization.fields.format) === "pack-quantized";
    return type === "int" && num_bits === bits && isPacked;
  });
  const weights = bits === 4 ? WEIGHTS : { ...WEIGHTS, symmetric: [true, undefined] };
  for (const group of groups) withAdvice(() => checkGroup(quantization, group, "pack-quantized", weights));
  return groups;
}

/** The `weights` of each of the config's groups that the layer may belong to, by its sizes. */
function declaredWeights(layer: LayerTensors, bits: number, inputs: number, count: number): JsonObject[] {
  const quantization = quantizationOf(Checkpoint.of(layer.file.metadata));
  const all = (quantization ? packedGroups(quantization, bits) : []).map(({ fields }) => fieldsOf(fields.weights));
  const fitting = all.filter(
    ({ group_size: size }) => count === (Number(size) > 0 ? ceilDiv(inputs, Number(size)) : 1),
  );
  return fitting.length > 0 ? fitting : all;
}

async function inputsOf(layer: LayerTensors, outputs: number, words: number): Promise<number> {
  if (!layer.names.includes("weight_shape")) return 8 * words;
  const [rows, inputs] = await readIntegers(layer, "weight_shape", 2);
  if (rows === outputs && inputs > 0) return inputs;
  throw shapeError(`${show(layer.nameOf("weight_shape"))} holds [${rows}, ${inputs}], but must hold [${outputs}, K]`);
}

async function readPacked(layer: LayerTensors): Promise<FourBitFormat> {
  refuseOtherTensors(layer, [...TENSORS, ...INPUT_SCALES]);
  const [outputs, words] = expectHeader(layer, "weight_packed", ["int32"], ["N", "words"]);
  const inputs = await inputsOf(layer, outputs, words);
  const bits = bitsOf(words, inputs);
  const [, count] = expectHeader(layer, "weight_scale", FLOATS, [outputs, "groups"]);
  const declared = declaredWeights(layer, bits, inputs, count);
  const promises = (field: string, values: readonly unknown[]): boolean =>
    declared.length > 0 && declared.every((it) => values.includes(it[field]));
  const hasZeros = layer.names.includes("weight_zero_point") || promises("symmetric", [false]);
  const scatteredBy = promises("actorder", ["group", "dynamic", true]) ? 'actorder: "group"' : undefined;
  const weightFormat = tagOfIntegers(layer, bits, hasZeros);
  if (hasZeros) expectHeader(layer, "weight_zero_point", ["int32"], [ceilDiv(outputs, 8), count]);
  return {
    weightFormat,
    shape: [outputs, inputs],
    tensors: { codes: "weight_packed", scales: "weight_scale", ...(hasZeros && { zeros: "weight_zero_point" }) },
    layout: "rows",
    hasZeros,
    hasGlobalScale: false,
    ...(await readGrouping(layer, inputs, { scales: "weight_scale", count, index: "weight_g_idx", scatteredBy })),
  };
}

/** Either size claims a layer, and its tensors' shapes then give its tag. */
function packedIntegers(bits: number): Storage<FourBitFormat> {
  return {
    claims: ({ names, headerOf }) =>
      names.includes("qweight") || (names.includes("weight_packed") && headerOf("weight_packed").dtype !== "uint8"),

    read: (layer) => (layer.names.includes("qweight") ? readQweight(layer) : readPacked(layer)),

    isDeclaredBy(scheme) {
      if (!isPackedMethod(scheme)) return packedGroups(scheme, bits).length > 0;
      declarationOf(scheme);
      return (scheme.fields.bits ?? 4) === bits;
    },
  };
}

export const w4a16Storage = packedIntegers(4);

export const w8a16Storage = packedIntegers(8);
