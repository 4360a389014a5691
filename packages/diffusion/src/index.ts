export { type LoadPipelineOptions, loadPipeline, type PipelineProgress } from "./loadPipeline.ts";
export type { ImageRequest } from "./pipeline/ImageRequest.ts";
export type { Pipeline } from "./pipeline/Pipeline.ts";
export { formatOf as pictureFormatOf, type Picture } from "./pipeline/pictures.ts";
