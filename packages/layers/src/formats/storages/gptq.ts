// Layers with a `qweight`: GPTQ's and AWQ's, and AutoRound's in either layout.
import { Checkpoint, ceilDiv, FLOATS, formatError, type JsonObject, listed, show } from "@warpfuse/core/kit";
import {
  type Allowed,
  expectAllowed,
  fieldsOf,
  type LayerTensors,
  type Quantization,
  quantizationOf,
  refuseOtherTensors,
} from "#checkpoint-kit";
import { notCovered, withAdvice } from "./declarations.ts";
import { bitsOf, type FourBitFormat, INT4_GROUPS, readGrouping, tagOfIntegers } from "./fourBitLayer.ts";
import { expectHeader } from "./headers.ts";

interface Declaration {
  /** Whether GPTQ's layout stores each zero point less 1. */
  readonly isOffset: boolean;
  /** Absent where the config does not say, says so of only some layers, or also promises zero points. */
  readonly isSymmetric: boolean | undefined;
  /** Whether every layer's groups lie scattered over its rows. */
  readonly isScattered: boolean;
}

const GROUP_SIZES = [...INT4_GROUPS, -1, undefined];
const GPTQ_FORMATS = ["gptq", "gptq_v2", undefined];
const PACKINGS = ["auto_round:auto_gptq", "auto_round:auto_awq", "auto_round:gptqmodel", "auto_round"];
const AWQ_FORMATS = ["gemm", "GEMM", undefined];

/** The fields that change what the tensors mean. The many others record how the weights were calibrated. */
const METHODS = new Map<unknown, Allowed>([
  ["gptq", { checkpoint_format: GPTQ_FORMATS, format: GPTQ_FORMATS, is_marlin_format: [false, undefined] }],
  ["awq", { version: AWQ_FORMATS, format: AWQ_FORMATS, checkpoint_format: AWQ_FORMATS }],
  ["auto-round", { packing_format: PACKINGS }],
]);

const SHARED: Allowed = {
  bits: [4, 8, undefined],
  w_bit: [4, undefined],
  group_size: GROUP_SIZES,
  q_group_size: GROUP_SIZES,
  data_type: ["int", "int_sym", "int_asym", undefined],
  pack_dtype: ["int32", undefined],
  sym: [true, false, undefined],
};

/** Fields that ask for work on the activations. */
const ADDITIONS = /rotation|hadamard|spinquant|^adapter$/;

export const isPackedMethod = ({ fields }: Quantization): boolean => METHODS.has(fields.quant_method);

/** The settings of single layers that stay quantised: GPTQ's `dynamic`, and AutoRound's `extra_config`. */
function overridesOf({ fields, where }: Quantization): Quantization[] {
  return ["dynamic", "extra_config"]
    .flatMap((list) => Object.entries(fieldsOf(fields[list])).map(([name, it]) => ({ list, name, own: fieldsOf(it) })))
    .filter(({ name, own }) => !name.startsWith("-:") && !(typeof own.bits === "number" && own.bits >= 16))
    .map(({ list, name, own }) => ({ fields: own, where: `${where}${list}: ${show(name)}: ` }));
}

/** Three fields may say it. To follow the wrong one would move every weight by a step. */
function hasOffsetZeros({ fields, where }: Quantization): boolean {
  if (fields.quant_method === "awq") return false;
  expectAllowed(where, fields, { packing_format: [...PACKINGS, undefined] });
  const names = fields.quant_method === "gptq" ? ["checkpoint_format", "format", "packing_format"] : ["packing_format"];
  const given = names.filter((it) => fields[it]);
  const answers = new Set(given.map((it) => fields[it] === "gptq" || fields[it] === "auto_round:auto_gptq"));
  if (answers.size < 2) return !answers.has(false);
  const claims = given.map((it) => `${it} is ${show(fields[it])}`);
  throw formatError(`${where}${listed(claims, "and")}, which disagree on how zero points are stored`);
}

function checkConfig(quantization: Quantization): Declaration {
  const { fields, where } = quantization;
  expectAllowed(where, fields, { quant_method: [...METHODS.keys()] });
  expectAllowed(where, fields, METHODS.get(fields.quant_method) as Allowed);
  const overrides = overridesOf(quantization);
  for (const it of [quantization, ...overrides]) {
    expectAllowed(it.where, it.fields, SHARED);
    if ((it.fields.bits ?? fields.bits) === 8) {
      const sym = it.fields.sym ?? fields.sym ?? !fields.zero_point;
      expectAllowed(`${it.where}with 8 bits, `, { sym }, { sym: [true] });
    }
    const addition = Object.entries(it.fields).find(
      ([name, value]) => ADDITIONS.test(name) && value && (value === true || Object.keys(value).length > 0),
    );
    if (addition) throw formatError(`${it.where}${addition[0]} is set, which is not supported`);
  }
  const { sym, zero_point } = fields;
  const isSettled = overrides.every((it) => (it.fields.sym ?? sym) === sym) && !(sym && zero_point);
  const isSymmetric = isSettled ? ((sym ?? undefined) as boolean | undefined) : undefined;
  const isScattered = [quantization, ...overrides].every((it) => {
    const { desc_act, static_groups } = { ...fieldsOf(fields.meta), ...fields, ...it.fields };
    return fields.quant_method === "gptq" && desc_act === true && !static_groups;
  });
  return { isOffset: isSymmetric || hasOffsetZeros(quantization), isSymmetric, isScattered };
}

/** A config may list hundreds of layers, and each of them asks. */
const checked = new WeakMap<JsonObject, Declaration>();

export function declarationOf(quantization: Quantization): Declaration {
  const declaration = checked.get(quantization.fields) ?? withAdvice(() => checkConfig(quantization));
  checked.set(quantization.fields, declaration);
  return declaration;
}

/** A symmetric layer's zero is the middle code. Files store it as it is or less 1, whatever their config promises. */
async function storesSymmetricZeros(layer: LayerTensors, bits: number): Promise<boolean> {
  const bytes = await layer.bytesOf("qzeros");
  return (bits === 4 ? [0x77, 0x88] : [0x7f, 0x80]).some((byte) => bytes.every((it) => it === byte));
}

export async function readQweight(layer: LayerTensors): Promise<FourBitFormat> {
  const quantization = quantizationOf(Checkpoint.of(layer.file.metadata));
  if (!quantization) {
    const lack = "whose meaning needs the quantization_config of a config.json beside it";
    throw formatError(`${show(layer.nameOf("qweight"))} is a packed GPTQ or AWQ weight, ${lack}`);
  }
  const { isOffset, isSymmetric, isScattered } = declarationOf(quantization);
  refuseOtherTensors(layer, ["qweight", "qzeros", "scales", "g_idx"]);
  const [rows, columns] = expectHeader(layer, "qweight", ["int32"], ["rows", "columns"]);
  const [count, outputs] = expectHeader(layer, "scales", FLOATS, ["groups", "N"]);
  // GPTQ packs along the inputs, and AWQ along the outputs.
  const isAwq = columns !== outputs;
  const { zero_point, bits: usualBits = 4 } = quantization.fields;
  const storesZeros = layer.names.includes("qzeros") || !(isSymmetric || (isAwq && zero_point === false));
  const words = storesZeros && expectHeader(layer, "qzeros", ["int32"], [count, "N / 8"])[1];
  const bits = isAwq ? bitsOf(columns, outputs) : words ? bitsOf(words, outputs) : Number(usualBits);
  if (isAwq && bits !== 4) throw notCovered(`${show(layer.prefix)} has ${bits} bits, but AWQ's layout must have 4`);
  const hasZeros = storesZeros && !(isSymmetric ?? (!isAwq && (await storesSymmetricZeros(layer, bits))));
  const weightFormat = tagOfIntegers(layer, bits, hasZeros);
  const inputs = isAwq ? rows : (32 * rows) / bits;
  if (storesZeros) expectHeader(layer, "qzeros", ["int32"], [count, ceilDiv(outputs * bits, 32)]);
  const scatteredBy = isScattered ? "desc_act: true" : undefined;
  const gptqLayout = isOffset ? "gptq" : "gptq_v2";
  return {
    weightFormat,
    shape: [outputs, inputs],
    tensors: { codes: "qweight", scales: "scales", ...(hasZeros && { zeros: "qzeros" }) },
    layout: isAwq ? "awq" : gptqLayout,
    hasZeros,
    hasGlobalScale: false,
    ...(await readGrouping(layer, inputs, { scales: "scales", count, index: "g_idx", scatteredBy })),
  };
}
