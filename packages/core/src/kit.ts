// What the author of a kernel package, a benchmark or a tool needs beyond the main entry.
export type { HostTensor } from "./cpu/HostTensor.ts";
export { tanhGelu } from "./cpu/tanhGelu.ts";
export { KernelModule } from "./cuda/KernelModule.ts";
export { ceilDiv, divisor, type Launch, type Params, roundUp, streamingGrid } from "./cuda/Launch.ts";
export { loadAddon, nativeCalls } from "./cuda/loadAddon.ts";
export { type Operand, VECTOR_BYTES } from "./cuda/Operand.ts";
export { openLibrary } from "./cuda/openLibrary.ts";
export { type CudaProbe, probeCuda } from "./cuda/probeCuda.ts";
export { TensorMap } from "./cuda/TensorMap.ts";
export { FLOATS, itemBytes, STORED_FLOATS } from "./dtypes/dtype.ts";
export { MINIFLOATS, powerOfTwo, roundEven } from "./dtypes/Minifloat.ts";
export { type JsonBuilder, keepJsonSources, parseExactJson, stringifyExactJson } from "./exactJson.ts";
export {
  expectCallback,
  expectInteger,
  expectKeys,
  expectSignal,
  isRecord,
  type JsonObject,
  listed,
  show,
  showBytes,
  showShape,
  unexpected,
} from "./expectations.ts";
export { Checkpoint } from "./files/Checkpoint.ts";
export { expectNoTensorLost } from "./files/expectNoTensorLost.ts";
export { fileError, formatError } from "./files/InputFile.ts";
export { isAmongFiles } from "./files/isAmongFiles.ts";
export { parseJson, readJsonFile } from "./files/json.ts";
export { expectPath } from "./files/listTensors.ts";
export { loadEntries } from "./files/loadTensors.ts";
export type { WrittenEntry } from "./files/safetensors.ts";
export { expectSafetensorsName, writeSafetensors } from "./files/saveTensors.ts";
export {
  expectWritableFile,
  isRunning,
  writeAtomically,
  writeFolderAtomically,
  writeWatchers,
} from "./files/writeAtomically.ts";
export { mismatch, relativeError, type Tolerance } from "./measure/compare.ts";
export { asOut, disposeAll, mapTensors, poison, Trial } from "./measure/Trial.ts";
export { median, timeCalls, timeSustained } from "./measure/timeCalls.ts";
export {
  type Arguments,
  callForResults,
  type Excerpt,
  type TargetGroup,
  type Workload,
} from "./measure/Workload.ts";
export { aside } from "./op/aside.ts";
export { expectKvCaches } from "./op/expectKvCaches.ts";
export type {
  Call,
  InputRules,
  Inputs,
  PlannedCall,
  Problem,
  Program,
  TensorSpec,
  Tensors,
  Tuning,
} from "./op/OpDefinition.ts";
export { finiteNumber, normEps, type OptionRule, type OptionRules, oneOf } from "./op/options.ts";
export type { Planner } from "./op/Planner.ts";
export { plainReference } from "./op/plainReference.ts";
export { resultNames } from "./op/resultNames.ts";
export { expectDims, expectSameDType, shapeError } from "./op/shapeChecks.ts";
export { isHopper, targetOf } from "./op/targets.ts";
export { convRot, ROTATE_GROUPS, rotateRule, rotatingBlock } from "./quantize/convRot.ts";
export { encodeFp8, SCALE_BLOCK, writeFp8Rows } from "./quantize/writeFp8Rows.ts";
export { writeInt8Rows } from "./quantize/writeInt8Rows.ts";
export { isCapturing, whenCaptured } from "./runtime/captures.ts";
export { type WaitWatcher, waitWatchers } from "./runtime/reached.ts";
export { downloadNow } from "./runtime/transfers.ts";
export { uploadInPlace } from "./runtime/uploadInPlace.ts";
export { parseWith, problemOf, type Schema, type SchemaIssue } from "./schemas.ts";
export { cacheFolder } from "./settings.ts";
export { expectArguments, expectMethodArguments } from "./surplusArguments.ts";
export { broadcast } from "./tensor/broadcast.ts";
export { ByMemory, weakHandle } from "./tensor/byMemory.ts";
export { product, sameShape } from "./tensor/Layout.ts";
export { retain } from "./tensor/retain.ts";
export { expectTensor } from "./tensor/Tensor.ts";
export { attempt, attributed, warn } from "./WarpfuseError.ts";
