export { type LoadPipelineOptions, loadPipeline, type PipelineProgress } from "./loadPipeline.ts";
export type { LoraChoice } from "./lora/readLora.ts";
export type { ImageRequest } from "./pipeline/ImageRequest.ts";
export type { ModelMetadata, PictureMetadata } from "./pipeline/metadata.ts";
export {
  type EncodeOptions,
  formatOf as pictureFormatOf,
  type Picture,
  type PictureFormat,
} from "./pipeline/Picture.ts";
export type { Pipeline, PipelineInfo } from "./pipeline/Pipeline.ts";
export type { Defaults } from "./pipeline/RequestRules.ts";
