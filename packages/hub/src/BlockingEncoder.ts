// The native library encodes only asynchronously. For the synchronous calls, one thread holds every open tokenizer
// and awaits the library, while the caller sleeps until the answer is there.
import { once } from "node:events";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import { type Answer, idsOf } from "./encodingAnswers.ts";
import type { Prompt } from "./NativeEncoder.ts";

export type Order =
  | { readonly kind: "open"; readonly key: number; readonly definition: string }
  | { readonly kind: "encode"; readonly key: number; readonly prompt: Prompt }
  | { readonly kind: "close"; readonly key: number };

export interface Line {
  readonly port: MessagePort;
  /** In shared memory: 1 once the answer has been posted. */
  readonly isAnswered: Int32Array;
}

async function startThread(): Promise<Line> {
  const { port1, port2 } = new MessageChannel();
  const isAnswered = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL("blockingWorker.js", import.meta.url), {
    workerData: { port: port2, isAnswered } satisfies Line,
    transferList: [port2],
    execArgv: [],
  });
  await once(worker, "message");
  worker.unref();
  return { port: port1, isAnswered };
}

function ask({ port, isAnswered }: Line, order: Order): number[] {
  Atomics.store(isAnswered, 0, 0);
  port.postMessage(order);
  // The notice of the answer before this one may come late.
  while (Atomics.load(isAnswered, 0) === 0) Atomics.wait(isAnswered, 0, 0);
  return idsOf(receiveMessageOnPort(port)?.message as Answer);
}

export class BlockingEncoder {
  static #thread: Promise<Line> | undefined;
  static #opened = 0;
  static readonly #collected = new FinalizationRegistry<number>(async (key) => {
    (await BlockingEncoder.#thread)?.port.postMessage({ kind: "close", key } satisfies Order);
  });

  readonly #line: Line;
  readonly #key = BlockingEncoder.#opened++;

  private constructor(line: Line, definition: string) {
    this.#line = line;
    BlockingEncoder.#collected.register(this, this.#key);
    ask(line, { kind: "open", key: this.#key, definition });
  }

  static async open(definition: string): Promise<BlockingEncoder> {
    BlockingEncoder.#thread ??= startThread();
    return new BlockingEncoder(await BlockingEncoder.#thread, definition);
  }

  encode(prompt: Prompt): number[] {
    return ask(this.#line, { kind: "encode", key: this.#key, prompt });
  }
}
