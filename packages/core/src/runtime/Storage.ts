import type { Block } from "./Backend.ts";
import type { Queue } from "./Queue.ts";
import type { Runtime } from "./Runtime.ts";

/** What must outlive a forgotten Storage for its memory to be given back. */
export interface Lease {
  readonly runtime: Runtime;
  readonly block: Block;
  readonly liveBytes: number;
  /** The queues whose work may touch the block. The first is the one it was made on. */
  readonly users: Queue[];
  /** Set for memory that is not the pool's. */
  readonly release?: () => void;
}

function end({ runtime, block, liveBytes, users, release }: Lease): void {
  runtime.pool.countLive(-liveBytes);
  try {
    if (release) runtime.finished(users).then(release, release);
    else runtime.pool.give(block, users);
  } catch {
    // Only a faulted GPU refuses this. Its memory is lost either way, and the next call reports the fault.
  }
}

const forgotten = new FinalizationRegistry(end);

/**
 * Storage made since the event loop last turned. Most of it is disposed by then, and a registration would keep it
 * until a full collection. Finalizers cannot run any sooner, so waiting loses nothing.
 */
const unregistered = new Map<Storage, Lease>();
let isRegistrationDue = false;

function registerSurvivors(): void {
  for (const [storage, lease] of unregistered) forgotten.register(storage, lease, storage);
  unregistered.clear();
  isRegistrationDue = false;
}

/** Memory shared by a tensor and its views, counted by handle. */
export class Storage {
  readonly block: Block;
  readonly #lease: Lease;
  #lastUser: Queue | undefined;
  #handles = 0;

  constructor(lease: Lease) {
    this.block = lease.block;
    this.#lease = lease;
    this.#lastUser = lease.users[0];
    this.#lastUser?.captured?.add(this);
    lease.runtime.pool.countLive(lease.liveBytes);
    unregistered.set(this, lease);
    if (!isRegistrationDue) queueMicrotask(registerSurvivors);
    isRegistrationDue = true;
  }

  /** For a block that its owner keeps for longer than this is used. No handle's disposal ends it. */
  static borrowed(runtime: Runtime, block: Block): Storage {
    const storage = new Storage({ runtime, block, liveBytes: 0, users: [], release() {} });
    unregistered.delete(storage);
    storage.retain();
    return storage;
  }

  /** Whether this was allocated for `queue`. */
  isFrom(queue: Queue): boolean {
    return this.#lease.users[0] === queue;
  }

  retain(): void {
    this.#handles++;
  }

  release(): void {
    if (--this.#handles > 0) return;
    this.#lastUser?.captured?.delete(this);
    if (!unregistered.delete(this)) forgotten.unregister(this);
    end(this.#lease);
  }

  useOn(queue: Queue): void {
    if (queue === this.#lastUser) return;
    this.#lastUser = queue;
    const { runtime, users } = this.#lease;
    if (queue.captured) {
      queue.captured.add(this);
      this.retain();
    } else if (!users.includes(queue)) {
      // The block's previous tenant, or its upload, may still be running where it was made.
      if (users.length > 0) runtime.order(users[0], queue);
      users.push(queue);
    }
  }

  /** Passes from a finished capture to its graph, which then holds one handle. */
  leaveCapture(queue: Queue): void {
    const { users } = this.#lease;
    this.#lastUser = undefined;
    if (users[0] !== queue) return;
    users.pop();
    this.retain();
  }
}
