import type { Block } from "./Backend.ts";
import type { Held, Queue } from "./Queue.ts";

interface Place {
  readonly block: Block;
  readonly address: number;
  readonly bytes: number;
}

/** What must outlive a forgotten Storage for its memory to be given back. */
interface Lease {
  /** The queues whose work may touch the memory. The first is the one it was made on. */
  readonly users: Queue[];
  readonly giveBack: (users: readonly Queue[]) => void;
}

function end({ users, giveBack }: Lease): void {
  try {
    giveBack(users);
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
export class Storage implements Held {
  readonly block: Block;
  readonly address: number;
  readonly bytes: number;
  /** How many calls so far may have written this memory. Replays of a graph are not counted. */
  writes = 0;
  readonly #lease: Lease;
  #lastUser: Queue | undefined;
  #handles = 0;

  constructor(place: Place, users: Queue[], giveBack: Lease["giveBack"]) {
    this.block = place.block;
    this.address = place.address;
    this.bytes = place.bytes;
    this.#lease = { users, giveBack };
    this.#lastUser = users[0];
    this.#lastUser?.captured?.add(this);
    unregistered.set(this, this.#lease);
    if (!isRegistrationDue) queueMicrotask(registerSurvivors);
    isRegistrationDue = true;
  }

  /** For a block that its owner keeps for longer than this is used. No handle's disposal ends it. */
  static borrowed(block: Block): Storage {
    const storage = new Storage({ block, address: block.address, bytes: block.bytes }, [], () => {});
    unregistered.delete(storage);
    storage.retain();
    return storage;
  }

  /** Whether this was allocated for `queue`. */
  isFrom(queue: Queue): boolean {
    return this.#lease.users[0] === queue;
  }

  get isHeld(): boolean {
    return this.#handles > 0;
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
    const { users } = this.#lease;
    if (queue.captured) {
      if (!queue.captured.has(this)) this.retain();
      queue.captured.add(this);
    } else if (!users.includes(queue)) {
      // Its upload, its previous tenant and any write so far may still be running.
      for (const user of users) queue.follow(user);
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
