// The other side of EncodingThread.
import { parentPort, workerData } from "node:worker_threads";
import type { EncodingJob } from "./EncodingThread.ts";
import { answerOf } from "./encodingAnswers.ts";
import { NativeEncoder } from "./NativeEncoder.ts";
import { PromptWriter, type Recipe } from "./PromptWriter.ts";

const recipe: Recipe = workerData;
const writer = new PromptWriter(recipe);
const encoder = new NativeEncoder(recipe.definition);

parentPort?.on("message", async ({ input, maxTokens }: EncodingJob) => {
  const write = () => (typeof input === "string" ? writer.raw(input) : writer.chat(input));
  parentPort?.postMessage(await answerOf(() => encoder.encode(write(), maxTokens)));
});
