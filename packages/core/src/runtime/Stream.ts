import { callSynchronously, unexpected } from "../expectations.ts";
import { expectMethodArguments } from "../surplusArguments.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Marker } from "./Backend.ts";
import type { Queue } from "./Queue.ts";
import type { Runtime } from "./Runtime.ts";
import { reached } from "./reached.ts";

const forgottenEvents = new FinalizationRegistry((marker: Marker) => marker.destroy());
const forgottenStreams = new FinalizationRegistry(([runtime, queue]: [Runtime, Queue]) => runtime.retire(queue));

/** A point in a stream's work, from `stream.record()`. */
export class StreamEvent {
  readonly #runtime: Runtime;
  readonly #marker: Marker;

  /** @internal */
  constructor(runtime: Runtime, marker: Marker) {
    this.#runtime = runtime;
    this.#marker = marker;
    forgottenEvents.register(this, marker);
  }

  /** @internal */
  static markerOf(name: string, event: unknown, runtime: Runtime): Marker {
    if (!(event instanceof StreamEvent)) throw unexpected(name, "an event", event);
    if (event.#runtime.backend.kind === runtime.backend.kind) return event.#marker;
    throw new WarpfuseError("ERR_DEVICE", `${name} was recorded on another kind of device`);
  }

  /** Settles when the work before this event has ended. */
  synchronize(): Promise<void> {
    this.#runtime.refuseInCapture("a wait");
    // Naming `this` afterwards keeps the event from being collected in mid-wait.
    return reached(this.#marker).then(() => this.#runtime.faults.throwIfFound());
  }

  /** The device's time from `start` to this event, in milliseconds. */
  elapsedSince(start: StreamEvent): Promise<number> {
    StreamEvent.markerOf("elapsedSince: start", start, this.#runtime);
    const both = Promise.all([start.synchronize(), this.synchronize()]);
    return both.then(() => this.#marker.millisecondsSince(start.#marker));
  }
}

/** An ordered queue of device work. Work on different streams may run at the same time. */
export class Stream implements Disposable {
  readonly #runtime: Runtime;
  readonly #queue: Queue;

  /** @internal With `queue`, a handle to a stream that something else owns. */
  constructor(runtime: Runtime, queue?: Queue) {
    this.#runtime = runtime;
    this.#queue = queue ?? runtime.createQueue();
    if (!queue) forgottenStreams.register(this, [runtime, this.#queue], this);
  }

  #open(what: string): Queue {
    if (this.#queue.isRetired) throw new WarpfuseError("ERR_DISPOSED", `${what}: the stream is disposed`);
    this.#runtime.refuseInCapture(what);
    return this.#queue;
  }

  /** The `cudaStream_t`, for another addon. */
  get handle(): bigint {
    return BigInt(this.#queue.stream);
  }

  /** Makes this the device's current stream while `fn` runs. `fn` must not return a promise. */
  run<T>(fn: () => T): T {
    expectMethodArguments("run", arguments, 1);
    return this.#runtime.on(this.#open("stream.run"), () => callSynchronously("stream.run", fn));
  }

  /** An event that happens when the work queued so far has ended. */
  record(): StreamEvent {
    return new StreamEvent(this.#runtime, this.#runtime.backend.mark(this.#open("stream.record").stream, true));
  }

  /** Makes later work on this stream wait for `event`. The host does not wait. */
  wait(event: StreamEvent): void {
    expectMethodArguments("wait", arguments, 1);
    StreamEvent.markerOf("stream.wait: event", event, this.#runtime).holdBack(this.#open("stream.wait").stream);
  }

  /** Settles when the work queued so far has ended. */
  synchronize(): Promise<void> {
    return this.#runtime.wait([this.#open("stream.synchronize")]);
  }

  /** Lets other streams have this one's cached memory. Queued work still runs. */
  dispose(): void {
    if (forgottenStreams.unregister(this)) void this.#runtime.retire(this.#queue);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
