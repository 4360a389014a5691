import { setTimeout as sleep } from "node:timers/promises";
import { type Device, WarpfuseError } from "@warpfuse/core";
import { isCapturing, nativeCalls, type WaitWatcher, waitWatchers, warn, whenCaptured } from "@warpfuse/core/kit";
import { type CollectiveCall, ENDED, failure, type Handle, IN_PROGRESS, type Nccl, SUCCESS } from "./binding.ts";
import type { Place } from "./launcher.ts";

const POLL_MILLISECONDS = 5;

/** One NCCL communicator's life. It turns a rank that fails, or keeps us waiting too long, into an error. */
export class Connection {
  readonly #nccl: Nccl;
  readonly #device: Device;
  readonly #limit: number;
  readonly #handle: Handle;
  readonly #graphs = new Set<Disposable>();
  readonly #watcher: WaitWatcher = (waited) => void this.#check(this.#nccl.poll(this.#handle), waited);
  #failure: WarpfuseError | undefined;
  #isClosed = false;

  /** Begins to join; `established` says when that has ended. */
  constructor(nccl: Nccl, device: Device, id: Uint8Array, { rank, size }: Place, limitMilliseconds: number) {
    const ordinal = Number(device.id.split(":")[1]);
    const { status, handle } = nccl.join({ ordinal, id, rank, size, limitMilliseconds, nativeCalls });
    if (status !== SUCCESS && status !== IN_PROGRESS) throw failure(nccl.explain(status));
    this.#nccl = nccl;
    this.#device = device;
    this.#limit = limitMilliseconds;
    this.#handle = handle;
  }

  async established(): Promise<void> {
    const start = performance.now();
    while (!this.#isClosed && !this.#check(this.#nccl.poll(this.#handle), performance.now() - start))
      await sleep(POLL_MILLISECONDS);
    if (!this.#isClosed) waitWatchers.add(this.#watcher);
  }

  /** Whether NCCL is idle. */
  #check(status: number, waited: number): boolean {
    // Only the watchdog ends a communicator that is still looked at.
    if (status === ENDED || waited > this.#limit) this.#fail(`not every rank answered within ${this.#limit / 1000} s`);
    if (status !== SUCCESS && status !== IN_PROGRESS) this.#fail(`a rank failed: ${this.#nccl.explain(status)}`);
    return status === SUCCESS;
  }

  /** Aborting ends the stuck kernels with wrong results, so every wait goes on failing until this is closed. */
  #fail(message: string): never {
    const error = failure(message);
    const wasWatching = waitWatchers.has(this.#watcher);
    waitWatchers.delete(this.#watcher);
    // An open capture may hold the communicator too, and the abort would wait for it. Captures are synchronous.
    if (isCapturing(this.#device)) queueMicrotask(() => this.#abort());
    else this.#abort();
    this.#failure = error;
    if (wasWatching) waitWatchers.add(this.#refusal);
    throw error;
  }

  readonly #refusal: WaitWatcher = () => {
    throw this.#failure;
  };

  /** NCCL's abort and finalize wait for every graph that holds the communicator. */
  #letGo(): void {
    waitWatchers.delete(this.#watcher);
    for (const graph of this.#graphs) graph[Symbol.dispose]();
    this.#graphs.clear();
  }

  /** The abort starts first, since a graph's memory can be freed only once the stuck kernels have ended. */
  #abort(): void {
    this.#nccl.abort(this.#handle);
    this.#letGo();
    const start = performance.now();
    while (!this.#nccl.isOver(this.#handle) && performance.now() - start <= this.#limit);
  }

  /** Queues a collective. The first of each kind blocks while NCCL connects the ranks. */
  run(name: string, call: Omit<CollectiveCall, "handle" | "stream">): void {
    if (this.#isClosed) throw new WarpfuseError("ERR_DISPOSED", "the communicator is disposed");
    if (this.#failure) throw this.#failure;
    whenCaptured(this.#device, (graph) => this.#graphs.add(graph));
    const start = performance.now();
    let status = this.#nccl.collective(name, {
      ...call,
      handle: this.#handle,
      stream: Number(this.#device.currentStream.handle),
    });
    while (!this.#check(status, performance.now() - start)) status = this.#nccl.poll(this.#handle);
  }

  /** Leaves once the last sends have gone out, which may be after this rank's kernels have ended. */
  async leave(): Promise<void> {
    if (this.#isClosed || this.#failure) return this.close();
    this.#isClosed = true;
    this.#letGo();
    const start = performance.now();
    const waited = (): number => performance.now() - start;
    try {
      let status = this.#nccl.finalize(this.#handle);
      while (!this.#check(status, waited())) {
        await sleep(POLL_MILLISECONDS);
        status = this.#nccl.poll(this.#handle);
      }
    } catch (error) {
      if (!(error instanceof WarpfuseError && error.code === "ERR_COMMUNICATION")) throw error;
      return warn(`A communicator's last sends may be lost: ${error.message}`);
    }
    this.#nccl.destroy(this.#handle);
    const isOver = (): boolean => this.#nccl.isOver(this.#handle);
    while (!isOver() && waited() <= this.#limit) await sleep(POLL_MILLISECONDS);
    if (!isOver()) warn(`A communicator's other ranks did not leave within ${this.#limit / 1000} s`);
  }

  /** Leaves at once. */
  close(): void {
    if (!this.#isClosed && !this.#failure) this.#abort();
    waitWatchers.delete(this.#refusal);
    this.#isClosed = true;
  }
}
