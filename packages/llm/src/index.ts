export type { Load, TokenLogprob } from "./engine/Engine.ts";
export type { CapacityOptions } from "./engine/fitCapacity.ts";
export {
  type Delta,
  type GenerateRequest,
  LanguageModel,
  type Message,
  type MessageToolCall,
  type Reply,
  type ReplyStream,
  type Tool,
  type ToolCall,
  type Usage,
} from "./LanguageModel.ts";
export { type LoadModelOptions, type LoadProgress, loadModel } from "./loadModel.ts";
export type { RankGroup } from "./models/shard.ts";
