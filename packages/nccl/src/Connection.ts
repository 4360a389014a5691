import { setTimeout as sleep } from "node:timers/promises";
import { type Device, WarpfuseError } from "@warpfuse/core";
import { type WaitWatcher, waitWatchers, whenCaptured } from "@warpfuse/core/kit";
import { type CollectiveCall, failure, IN_PROGRESS, nccl, SUCCESS } from "./binding.ts";
import type { Place } from "./launcher.ts";

const POLL_MILLISECONDS = 5;

/** One NCCL communicator's life. It turns a rank that fails, or keeps us waiting too long, into an error. */
export class Connection {
  readonly #device: Device;
  readonly #limit: number;
  readonly #handle: number;
  readonly #graphs = new Set<Disposable>();
  readonly #watcher: WaitWatcher = (waited) => void this.#check(nccl().poll(this.#handle), waited);
  #failure: WarpfuseError | undefined;
  #isClosed = false;

  /** Begins to join; `established` says when that has ended. */
  constructor(device: Device, id: Uint8Array, { rank, size }: Place, limitMilliseconds: number) {
    const { status, handle } = nccl().join(Number(device.id.split(":")[1]), id, rank, size);
    if (status !== SUCCESS && status !== IN_PROGRESS) throw failure(nccl().explain(status));
    this.#device = device;
    this.#limit = limitMilliseconds;
    this.#handle = handle;
  }

  async established(): Promise<void> {
    const start = performance.now();
    while (!this.#isClosed && !this.#check(nccl().poll(this.#handle), performance.now() - start))
      await sleep(POLL_MILLISECONDS);
    if (!this.#isClosed) waitWatchers.add(this.#watcher);
  }

  /** Whether NCCL is idle. */
  #check(status: number, waited: number): boolean {
    if (status !== SUCCESS && status !== IN_PROGRESS) this.#fail(`a rank failed: ${nccl().explain(status)}`);
    if (waited > this.#limit) this.#fail(`not every rank answered within ${this.#limit / 1000} s`);
    return status === SUCCESS;
  }

  /** Aborting ends the stuck kernels with wrong results, so every wait goes on failing until this is closed. */
  #fail(message: string): never {
    const error = failure(message);
    const wasWatching = waitWatchers.has(this.#watcher);
    this.#abort();
    this.#failure = error;
    if (wasWatching) waitWatchers.add(this.#refusal);
    throw error;
  }

  readonly #refusal: WaitWatcher = () => {
    throw this.#failure;
  };

  /** NCCL's abort waits for every graph that holds the communicator, so those go first. */
  #abort(): void {
    waitWatchers.delete(this.#watcher);
    for (const graph of this.#graphs) graph[Symbol.dispose]();
    this.#graphs.clear();
    nccl().abort(this.#handle);
  }

  /** Queues a collective. The first of each kind blocks while NCCL connects the ranks. */
  run(name: string, call: Omit<CollectiveCall, "handle" | "stream">): void {
    if (this.#isClosed) throw new WarpfuseError("ERR_DISPOSED", "the communicator is disposed");
    if (this.#failure) throw this.#failure;
    whenCaptured(this.#device, (graph) => this.#graphs.add(graph));
    const start = performance.now();
    let status = nccl().collective(name, {
      ...call,
      handle: this.#handle,
      stream: Number(this.#device.currentStream.handle),
    });
    while (!this.#check(status, performance.now() - start)) status = nccl().poll(this.#handle);
  }

  close(): void {
    if (!this.#isClosed && !this.#failure) this.#abort();
    waitWatchers.delete(this.#refusal);
    this.#isClosed = true;
  }
}
