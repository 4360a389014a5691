export { type LoadPipelineOptions, loadPipeline } from "./loadPipeline.ts";
export type { ImageRequest } from "./pipeline/ImageRequest.ts";
export type { Pipeline } from "./pipeline/Pipeline.ts";
export type { Picture } from "./pipeline/pictures.ts";
