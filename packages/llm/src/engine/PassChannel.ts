import { deserialize, serialize } from "node:v8";
import type { Tensor } from "@warpfuse/core";
import type { RankGroup } from "../models/shard.ts";
import type { Pass } from "./Pass.ts";

type Message = Pass | "heartbeat" | "end";

/** Every rank must know a broadcast's size beforehand. So a message's first frame has this one, and any rest follows. */
const FRAME_BYTES = 16_384;
/** The message's length, at the start of its first frame. */
const HEADER_BYTES = 4;

/** While there is no work, a heartbeat keeps the others' waits from timing out, and shows a lost rank to rank 0. */
const HEARTBEAT_MILLISECONDS = 1000;

/** Carries rank 0's passes to the other ranks. */
export class PassChannel {
  readonly isLeader: boolean;
  readonly #ranks: RankGroup;
  readonly #onLost: (error: unknown) => void;
  readonly #timer: NodeJS.Timeout | undefined;
  #isPaused = false;

  constructor(ranks: RankGroup, onLost: (error: unknown) => void) {
    this.isLeader = ranks.rank === 0;
    this.#ranks = ranks;
    this.#onLost = onLost;
    const beat = (): void => {
      if (!this.#isPaused) void this.#signal("heartbeat");
    };
    this.#timer = this.isLeader ? setInterval(beat, HEARTBEAT_MILLISECONDS).unref() : undefined;
  }

  send(message: Message): void {
    const body = serialize(message);
    const bytes = Buffer.alloc(Math.max(HEADER_BYTES + body.length, FRAME_BYTES));
    bytes.writeUInt32LE(HEADER_BYTES + body.length);
    body.copy(bytes, HEADER_BYTES);
    for (const frame of [bytes.subarray(0, FRAME_BYTES), bytes.subarray(FRAME_BYTES)]) {
      if (frame.length > 0) this.#broadcast(frame).dispose();
    }
    this.#timer?.refresh();
  }

  async *passes(): AsyncGenerator<Pass> {
    for (;;) {
      const first = await this.#receive(FRAME_BYTES);
      const length = first.readUInt32LE();
      const frames = length > FRAME_BYTES ? [first, await this.#receive(length - FRAME_BYTES)] : [first];
      const message: Message = deserialize(Buffer.concat(frames).subarray(HEADER_BYTES, length));
      if (message === "end") return;
      if (message !== "heartbeat") yield message;
    }
  }

  /** Lets the other ranks go. */
  close(): void {
    if (this.isLeader) void this.#signal("end");
    this.stopHeartbeat();
  }

  /** For as long as a pass is only partly queued: the other ranks expect its remaining collectives first. */
  pauseHeartbeat(): void {
    this.#isPaused = true;
  }

  resumeHeartbeat(): void {
    this.#isPaused = false;
  }

  stopHeartbeat(): void {
    clearInterval(this.#timer);
  }

  async #signal(message: Message): Promise<void> {
    try {
      this.send(message);
      await this.#ranks.device.currentStream.synchronize();
    } catch (error) {
      this.#onLost(error);
    }
  }

  #broadcast(bytes: Uint8Array): Tensor<"uint8"> {
    using sent = this.#ranks.device.fromBytes(bytes, [bytes.length], "uint8");
    return this.#ranks.broadcast(sent);
  }

  async #receive(length: number): Promise<Buffer> {
    using received = this.#broadcast(new Uint8Array(length));
    return Buffer.from(await received.toBytes());
  }
}
