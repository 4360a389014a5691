export { Conversion, type ConversionOptions, checkConversion, type Part } from "./convert/Conversion.ts";
export type { SkippedLayer } from "./convert/chooseLayers.ts";
export { expectFloatModel, familyLayers } from "./convert/familyLayers.ts";
export { sampledError } from "./convert/sampledError.ts";
export { writeModelFolder } from "./convert/writeModelFolder.ts";
export type { Description } from "./descriptions.ts";
export { FAMILIES, type Family } from "./families.ts";
export { foreignTensor, unexpectedTensors } from "./foreignTensors.ts";
export { COMFY_STORAGES, linearFormat } from "./linearFormat.ts";
export {
  type Allowed,
  checkGroups,
  checkMethod,
  expectAllowed,
  fieldsOf,
  groupsOf,
  type Quantization,
  quantizationIn,
  quantizationOf,
} from "./quantizationConfig.ts";
export { expectCodes, type LinearFormat, refuseOtherTensors, type Storage, weightDtypeOf } from "./Storage.ts";
export { INPUT_SCALES } from "./scaleNames.ts";
export { floatStorage } from "./storages/float.ts";
export { type Fp8Settings, fp8Storage } from "./storages/fp8.ts";
export { type IntegerSettings, int4Storage, int8Storage } from "./storages/integers.ts";
export { type LayerTensors, tensorsUnder } from "./tensorsUnder.ts";
