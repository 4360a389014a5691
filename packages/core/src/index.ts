export {
  type CompileOptions,
  CustomKernel,
  compileKernel,
  type KernelArgument,
  type LaunchShape,
  type TypedScalar,
} from "./custom/CustomKernel.ts";
export type { ArrayOf, DType, FloatDType } from "./dtypes/dtype.ts";
export { DTYPES } from "./dtypes/dtype.ts";
export type { Numbers } from "./dtypes/numbers.ts";
export { listTensors } from "./files/listTensors.ts";
export { type LoadOptions, loadTensors, type TensorFile } from "./files/loadTensors.ts";
export { type SaveOptions, saveTensors } from "./files/saveTensors.ts";
export type { TensorEntry, TensorListing, UnreadableEntry } from "./files/TensorEntry.ts";
export { eager } from "./graphed/eager.ts";
export { type GraphAudit, type Graphed, type GraphedOptions, graphed, padToBucket } from "./graphed/graphed.ts";
export type { TensorSketch } from "./op/checkCall.ts";
export type { ConfigSource } from "./op/configChoices.ts";
export { defineOp } from "./op/defineOp.ts";
export type { CommonOptions, Op, OpMembers } from "./op/Op.ts";
export type { Config, Knob, Knobs, OpDefinition } from "./op/OpDefinition.ts";
export type { Plan } from "./op/planCall.ts";
export type { Results } from "./op/ResultSet.ts";
export { H100, RTX_4090 } from "./op/targets.ts";
export { Arena } from "./runtime/Arena.ts";
export type { DeviceInfo } from "./runtime/Backend.ts";
export { Device } from "./runtime/Device.ts";
export { device, devices } from "./runtime/devices.ts";
export { Graph } from "./runtime/Graph.ts";
export type { MemoryStats } from "./runtime/MemoryPool.ts";
export type { CaptureOptions, Processor } from "./runtime/Processor.ts";
export { Stream, StreamEvent } from "./runtime/Stream.ts";
export type { ForeignMemory, RandnOptions } from "./tensor/makerOptions.ts";
export { scope } from "./tensor/scope.ts";
export { Tensor, type TensorDevice } from "./tensor/Tensor.ts";
export { type AutotuneOptions, autotune, type TunedCall, type TuningReport } from "./tune/autotune.ts";
export { type ErrorCode, WarpfuseError } from "./WarpfuseError.ts";
