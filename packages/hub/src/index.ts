export type { Chat, ChatMessage, ChatPart, ChatToolCall } from "./Chat.ts";
export type { DownloadOptions, DownloadProgress } from "./FileSource.ts";
export { type FolderOptions, type ModelFolder, openModelFolder } from "./openModelFolder.ts";
export { isPipelineFolder, openPipelineFolder, type PipelineFolder } from "./openPipelineFolder.ts";
export type { StreamingDecoder } from "./StreamingDecoder.ts";
export type { EncodeAsideOptions, Tokenizer } from "./Tokenizer.ts";
