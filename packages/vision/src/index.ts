export { decodePicture, inspectPicture, type PictureLimits, whyUnreadable } from "./decodePicture.ts";
export type { FittedPicture, Grid, Pixels, Size } from "./Pixels.ts";
export { fitted, gridFor, type Processor, readProcessor } from "./processor.ts";
export { pixelsOf, resized } from "./resized.ts";
export { type Qwen3TowerConfig, qwen3TowerPass, qwen3TowerTable, readQwen3TowerConfig } from "./towers/qwen3.ts";
export { type Qwen25TowerConfig, qwen25TowerPass, qwen25TowerTable, readQwen25TowerConfig } from "./towers/qwen25.ts";
export { runStages, type StagedPass, type Stages, type Steps } from "./towers/StagedPass.ts";
export type { Patching, TowerConfig } from "./towers/TowerConfig.ts";
