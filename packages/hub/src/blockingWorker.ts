// The other side of BlockingEncoder.
import { parentPort, workerData } from "node:worker_threads";
import type { Line, Order } from "./BlockingEncoder.ts";
import { answerOf } from "./encodingAnswers.ts";
import { NativeEncoder } from "./NativeEncoder.ts";

const { port, isAnswered }: Line = workerData;
const encoders = new Map<number, NativeEncoder>();

port.on("message", async (order: Order) => {
  if (order.kind === "close") return void encoders.delete(order.key);
  const answer = await answerOf(async () => {
    if (order.kind === "encode") return (encoders.get(order.key) as NativeEncoder).encode(order.prompt);
    encoders.set(order.key, new NativeEncoder(order.definition));
    return [];
  });
  port.postMessage(answer);
  Atomics.store(isAnswered, 0, 1);
  Atomics.notify(isAnswered, 0);
});
parentPort?.postMessage("ready");
