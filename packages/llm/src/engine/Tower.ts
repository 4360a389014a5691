import type { Device } from "@warpfuse/core";
import { scope } from "@warpfuse/core";
import { retain } from "@warpfuse/core/kit";
import type { Loaded } from "@warpfuse/layers";
import { qwen3TowerPass, type qwen3TowerTable, runStages } from "@warpfuse/vision";
import { PAGE_SIZE } from "../models/Cache.ts";
import type { Half } from "../models/Decoder.ts";
import { type PromptPicture, tokensIn, type Vision } from "../models/Vision.ts";

type Weights = { readonly weights: Loaded<ReturnType<typeof qwen3TowerTable>> } & Disposable;

export interface TowerCapacity {
  /** The area to which a larger picture is reduced. */
  readonly picturePixels: number;
  readonly requests: number;
  /** Without it, a picture is forgotten once its prompt has read it. */
  readonly hasPrefixCache?: boolean;
}

const mostTokens = ({ processor }: Vision, { picturePixels }: TowerCapacity): number =>
  Math.ceil(picturePixels / processor.side ** 2);

/** Whole pictures are kept for the chunks that go on inside them: the oldest prompt's, and one more. */
const wholeRows = (vision: Vision, capacity: TowerCapacity): number => 2 * mostTokens(vision, capacity);

/** A cached prefix ends up to a page before its turn does. So a later turn may need that much of a picture's end. */
const mostEnds = ({ requests }: TowerCapacity): number => 2 * requests + 16;

/** Upper bounds on what a pass of the tower takes, and on what is kept of its results. */
export function towerBytes(vision: Vision, capacity: TowerCapacity): Record<"activations" | "kept", number> {
  const { width, mlpWidth, outWidth, merge, patch, frames } = vision.tower;
  const ofPatch = Math.max(8 * width, 4 * width + mlpWidth, width + (3 * frames + 5) * patch ** 2);
  return {
    activations: 2 * mostTokens(vision, capacity) * (merge ** 2 * ofPatch + outWidth),
    kept: 2 * outWidth * (wholeRows(vision, capacity) + PAGE_SIZE * mostEnds(capacity)),
  };
}

/** Runs the vision tower, and keeps its latest results. Every rank has all of it, and is asked for the same rows. */
export class Tower implements Disposable {
  readonly vision: Vision;
  readonly #weights: Weights;
  readonly #capacity: TowerCapacity;
  /** By key, the least recently used first: whole pictures' rows, and the last rows of older ones. */
  readonly #whole = new Map<string, Half>();
  readonly #ends = new Map<string, Half>();

  constructor(vision: Vision, weights: Weights, capacity: TowerCapacity) {
    this.vision = vision;
    this.#weights = weights;
    this.#capacity = capacity;
  }

  /** A copy of `count` of a picture's rows, from `first` on. */
  rowsOf(picture: PromptPicture, first: number, count: number): Half {
    const { key } = picture;
    const needed = tokensIn(picture.grid) - first;
    return scope(() => {
      const shelf = (this.#ends.get(key)?.shape[0] ?? 0) >= needed && !this.#whole.has(key) ? this.#ends : this.#whole;
      const kept = shelf.get(key) ?? this.#run(picture);
      shelf.delete(key);
      shelf.set(key, kept);
      const rows = kept.narrow(0, kept.shape[0] - needed, count).clone();
      // The last row may be asked for twice: the draft head reads one token ahead.
      if (!this.#capacity.hasPrefixCache && count === needed) this.#shorten(key, 1);
      return rows;
    });
  }

  [Symbol.dispose](): void {
    for (const shelf of [this.#whole, this.#ends]) {
      for (const rows of shelf.values()) rows.dispose();
      shelf.clear();
    }
    this.#weights[Symbol.dispose]();
  }

  #run(picture: PromptPicture): Half {
    let rows = [...this.#whole.values()].reduce((sum, it) => sum + it.shape[0], tokensIn(picture.grid));
    for (const [key, { shape }] of this.#whole) {
      if (rows <= wholeRows(this.vision, this.#capacity)) break;
      rows -= shape[0];
      this.#shorten(key, PAGE_SIZE);
    }
    const { tower, processor } = this.vision;
    const { weights } = this.#weights;
    const device = weights.first.filters.device as Device;
    return retain(runStages(qwen3TowerPass(tower, processor, picture), weights, device).select(0, 0)) as Half;
  }

  /** Keeps only the last `length` rows of a whole picture. */
  #shorten(key: string, length: number): void {
    const whole = this.#whole.get(key);
    if (!whole) return;
    const first = Math.max(whole.shape[0] - length, 0);
    const end = retain(scope(() => whole.narrow(0, first, whole.shape[0] - first).clone())) as Half;
    whole.dispose();
    this.#whole.delete(key);
    const [oldest] = this.#ends.keys();
    const dropped = this.#ends.has(key) || this.#ends.size < mostEnds(this.#capacity) ? key : oldest;
    this.#ends.get(dropped)?.dispose();
    this.#ends.delete(dropped);
    this.#ends.set(key, end);
  }
}
