// The other side of EncodingThread.
import { parentPort, workerData } from "node:worker_threads";
import { WarpfuseError } from "@warpfuse/core";
import type { Chat } from "./ChatTemplate.ts";
import type { Answer } from "./EncodingThread.ts";
import { Tokenizer } from "./Tokenizer.ts";

const tokenizer = new Tokenizer(JSON.parse(workerData.definition), workerData.tokens, workerData.template);

function answerTo(input: string | Chat): Answer {
  try {
    return Int32Array.from(typeof input === "string" ? tokenizer.encode(input) : tokenizer.encodeChat(input));
  } catch (error) {
    return { code: error instanceof WarpfuseError ? error.code : "ERR_ARGUMENT", message: (error as Error).message };
  }
}

parentPort?.on("message", (input) => parentPort?.postMessage(answerTo(input)));
