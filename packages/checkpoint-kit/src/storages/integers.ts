// INT8 and packed INT4 codes with a scale for each row: ComfyUI's two forms, and compressed-tensors' W8A8.
import { WarpfuseError } from "@warpfuse/core";
import {
  Checkpoint,
  formatError,
  isRecord,
  listed,
  product,
  ROTATE_GROUPS,
  STORED_FLOATS,
  sameShape,
  shapeError,
  show,
  showShape,
  warn,
} from "@warpfuse/core/kit";
import { checkDescription, type Description, refuseLostParts } from "../descriptions.ts";
import { checkGroups, checkMethod, groupsOf, type Quantization, quantizationOf } from "../quantizationConfig.ts";
import { expectCodes, type LinearFormat, refuseOtherTensors, type Storage, weightDtypeOf } from "../Storage.ts";
import type { LayerTensors } from "../tensorsUnder.ts";

export interface IntegerSettings {
  /** The ConvRot group that the weights were rotated by, if any. */
  readonly rotate: number | undefined;
}

export interface IntegerFormat extends LinearFormat, IntegerSettings {
  readonly weightFormat: "int8" | "int4";
}

const TENSORS = { weight: "weight", weightScale: "weight_scale" };
const USUAL_GROUP = 256;

const ROTATION = {
  convrot: [true, false, undefined],
  convrot_groupsize: [...ROTATE_GROUPS, undefined],
  full_precision_matrix_mult: [false, undefined],
};
const INT8_FIELDS = { ...ROTATION, linear_dtype: ["int8", undefined] };
const INT4_FIELDS = { ...ROTATION, linear_dtype: ["int4", "int8", undefined], quant_group_size: [64, undefined] };

const INT8 = { type: ["int", undefined], num_bits: [8, undefined], symmetric: [true, undefined] };
const W8A8 = {
  weights: { ...INT8, strategy: ["channel", "tensor", undefined] },
  input_activations: { ...INT8, dynamic: [true], strategy: ["token", "tensor", undefined] },
};

function checkW8A8(quantization: Quantization): void {
  checkMethod(quantization, ["compressed-tensors"]);
  const weightOnly = checkGroups(quantization, W8A8).find(({ fields }) => !isRecord(fields.input_activations));
  if (weightOnly)
    throw formatError(`${weightOnly.where}input_activations is not set, and weight-only INT8 is not supported`);
}

function checkScale({ headerOf, nameOf }: LayerTensors, rows: number): void {
  const { dtype, shape } = headerOf(TENSORS.weightScale);
  const name = show(nameOf(TENSORS.weightScale));
  if (!STORED_FLOATS.includes(dtype))
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${dtype}`);
  if (product(shape) === 1 || sameShape(shape, [rows]) || sameShape(shape, [rows, 1])) return;
  throw shapeError(`${name} must have shape [${rows}], [${rows}, 1] or one value, but has ${showShape(shape)}`);
}

function groupOf({ fields }: Description): number {
  return (fields.convrot_groupsize as number | undefined) ?? USUAL_GROUP;
}

function describedRotation(description: Description): number | undefined {
  const isRotated = description.fields.convrot === true;
  // A group means nothing without a rotation.
  const fields = isRotated ? description.fields : { ...description.fields, convrot_groupsize: undefined };
  checkDescription({ ...description, fields }, "int8_tensorwise", INT8_FIELDS);
  return isRotated ? groupOf(description) : undefined;
}

/** Without a description a layer is unrotated, and config.json must agree that it is W8A8. */
function checkUndescribed(layer: LayerTensors): void {
  const checkpoint = Checkpoint.of(layer.file.metadata);
  const quantization = quantizationOf(checkpoint);
  if (quantization) checkW8A8(quantization);
  refuseLostParts(layer, [TENSORS.weightScale]);
  const [failure] = checkpoint?.failures.values() ?? [];
  if (!failure || checkpoint?.config) return;
  warn(`${show(layer.prefix)} is taken as unrotated, but a shard that may describe it is unread: ${failure.message}`);
}

export const int8Storage: Storage<IntegerFormat> = {
  describedAs: "int8_tensorwise",
  claims: (layer) => weightDtypeOf(layer) === "int8",

  read(layer, description) {
    refuseOtherTensors(layer, Object.values(TENSORS));
    const shape = expectCodes(layer, ["int8"], description);
    if (!description) checkUndescribed(layer);
    const rotate = description && describedRotation(description);
    checkScale(layer, shape[0]);
    return { weightFormat: "int8", shape, tensors: TENSORS, rotate };
  },

  isDeclaredBy(quantization) {
    const isInteger = groupsOf(quantization).some(
      ({ fields: { weights } }) => !isRecord(weights) || weights.type !== "float",
    );
    if (isInteger) checkW8A8(quantization);
    return isInteger;
  },
};

export const int4Storage: Storage<IntegerFormat> = {
  describedAs: "convrot_w4a4",
  // Only a description tells these bytes from INT8's.
  claims: () => false,

  read(layer, description: Description) {
    refuseOtherTensors(layer, Object.values(TENSORS));
    const [rows, bytes] = expectCodes(layer, ["int8", "uint8"], description);
    checkDescription(description, "convrot_w4a4", INT4_FIELDS);
    checkScale(layer, rows);
    return { weightFormat: "int4", shape: [rows, 2 * bytes], tensors: TENSORS, rotate: groupOf(description) };
  },
};
