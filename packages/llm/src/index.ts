export type { Load, PromptProgress, TokenLogprob } from "./engine/Engine.ts";
export type { CapacityOptions } from "./engine/fitCapacity.ts";
export { LanguageModel } from "./LanguageModel.ts";
export { type LoadModelOptions, type LoadProgress, loadModel } from "./loadModel.ts";
export type { RankGroup } from "./models/shard.ts";
export type { PictureLimits, VisionOptions } from "./pictures/VisionOptions.ts";
export type { ChatOptions, GenerateOptions, GenerateRequest, Prompt, StandardSchema } from "./text/GenerateRequest.ts";
export type {
  AssistantMessage,
  ContentPart,
  FunctionCall,
  JsonSchema,
  Message,
  MessageToolCall,
  PictureSource,
  Tool,
  ToolChoice,
} from "./text/Message.ts";
export type { Delta, PromptLogprob, Reply, ReplyStream, ToolCall, ToolCallDelta, Usage } from "./text/Reply.ts";
