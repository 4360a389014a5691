import { decodePicture, type Pixels, resized } from "@warpfuse/vision";
import type { PromptPicture } from "../models/Vision.ts";
import { blamePicture, type PictureFile } from "./placePictures.ts";

interface Entry {
  readonly bytes: number;
  readonly pixels: Promise<Pixels>;
  users: number;
}

export interface HeldPictures extends Disposable {
  readonly pictures: readonly PromptPicture[];
}

/** A small file can hold a large picture, so requests wait while others hold this much of pixels. */
const MOST_HELD_BYTES = 2 ** 30;
/** What is kept for later turns, once no request holds it. */
const MOST_IDLE_BYTES = 2 ** 27;
/** Each has a whole picture in memory before it is reduced, and takes one of libuv's four threads. */
const DECODERS = 2;

const bytesOf = ({ size }: PictureFile): number => 3 * size.width * size.height;

/** The pixels of a model's requests. Requests with the same picture share them. */
export class DecodedPictures {
  readonly #mostHeldBytes: number;
  /** The least recently used first. */
  readonly #entries = new Map<string, Entry>();
  /** In order of arrival. Each starts its request if there is room, and says whether it did. */
  readonly #waiting = new Set<() => boolean>();
  readonly #decoders: Promise<unknown>[] = Array(DECODERS).fill(Promise.resolve());

  constructor(mostHeldBytes = MOST_HELD_BYTES) {
    this.#mostHeldBytes = mostHeldBytes;
  }

  /** Decodes and resizes a request's pictures, off this thread. */
  async hold(files: readonly PictureFile[], signal: AbortSignal): Promise<HeldPictures> {
    const entries = await this.#admit(files, signal);
    const release = (): void => {
      for (const entry of entries) entry.users--;
      this.#forgetIdle();
      this.#serveWaiting();
    };
    try {
      const pictures: PromptPicture[] = [];
      for (const [i, { first, grid, key }] of files.entries()) {
        const pixels = await entries[i].pixels.catch((error) => Promise.reject(blamePicture(i, error)));
        signal.throwIfAborted();
        pictures.push({ ...pixels, first, grid, key });
      }
      return { pictures, [Symbol.dispose]: release };
    } catch (error) {
      release();
      throw error;
    }
  }

  #bytesWhere(isCounted: (entry: Entry) => boolean): number {
    return [...this.#entries.values()].reduce((sum, it) => sum + (isCounted(it) ? it.bytes : 0), 0);
  }

  #admit(files: readonly PictureFile[], signal: AbortSignal): Promise<Entry[]> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const start = (): boolean => {
        const held = this.#bytesWhere((it) => it.users > 0);
        const more = files.reduce((sum, it) => sum + (this.#entries.get(it.key)?.users ? 0 : bytesOf(it)), 0);
        if (held > 0 && more > 0 && held + more > this.#mostHeldBytes) return false;
        signal.removeEventListener("abort", leave);
        resolve(this.#use(files));
        return true;
      };
      const leave = (): void => {
        this.#waiting.delete(start);
        reject(signal.reason);
        this.#serveWaiting();
      };
      signal.addEventListener("abort", leave);
      this.#waiting.add(start);
      this.#serveWaiting();
    });
  }

  #serveWaiting(): void {
    for (const start of this.#waiting) {
      if (!start()) return;
      this.#waiting.delete(start);
    }
  }

  /** A request queues one picture at a time, so that one with many holds up no other. */
  #use(files: readonly PictureFile[]): Entry[] {
    let before: Promise<unknown> = Promise.resolve();
    return files.map((file) => {
      const entry = this.#entries.get(file.key) ?? this.#create(file, before);
      this.#entries.delete(file.key);
      this.#entries.set(file.key, entry);
      entry.users++;
      before = entry.pixels.catch(() => {});
      return entry;
    });
  }

  #create(file: PictureFile, before: Promise<unknown>): Entry {
    const forget = (): void => void (this.#entries.get(file.key) === entry && this.#entries.delete(file.key));
    const decode = async (): Promise<Pixels> => {
      if (entry.users > 0) return resized(await decodePicture(file.bytes), file.size, "cubic");
      forget();
      throw new Error("No request waits for this picture any more.");
    };
    const pixels = before.then(() => {
      const decoding = (this.#decoders.shift() as Promise<unknown>).then(decode);
      this.#decoders.push(decoding.then(() => {}, forget));
      return decoding;
    });
    const entry: Entry = { bytes: bytesOf(file), pixels, users: 0 };
    return entry;
  }

  #forgetIdle(): void {
    let idle = this.#bytesWhere((it) => it.users === 0);
    for (const [key, { users, bytes }] of this.#entries) {
      if (idle <= MOST_IDLE_BYTES) return;
      if (users > 0) continue;
      this.#entries.delete(key);
      idle -= bytes;
    }
  }
}
