import type { Block } from "./Backend.ts";

const MOST_LOOKS = 64;

/** A run of bytes in a block. A block's pieces tile it, and are linked in the order of their addresses. */
export class Piece {
  readonly block: Block;
  address: number;
  bytes: number;
  before: Piece | undefined;
  after: Piece | undefined;
  /** Where it lies while it is free. */
  heap: Heap | undefined;

  constructor(block: Block, address = block.address, bytes = block.bytes) {
    this.block = block;
    this.address = address;
    this.bytes = bytes;
  }

  get isWhole(): boolean {
    return !this.before && !this.after;
  }

  /** Keeps the first `bytes`, and gives the rest as a new piece. */
  split(bytes: number): Piece {
    const rest = new Piece(this.block, this.address + bytes, this.bytes - bytes);
    rest.before = this;
    rest.after = this.after;
    if (this.after) this.after.before = rest;
    this.after = rest;
    this.bytes = bytes;
    return rest;
  }

  absorbNext(): void {
    const next = this.after as Piece;
    this.bytes += next.bytes;
    this.after = next.after;
    if (this.after) this.after.before = this;
  }
}

/** Free pieces. Neighbours merge, and a request gets the smallest piece that holds it. */
export class Heap {
  /** By size and then address, so that a repeated pattern of requests gets the same addresses. */
  readonly #pieces: Piece[] = [];
  bytes = 0;

  get pieces(): readonly Piece[] {
    return this.#pieces;
  }

  bestFit(bytes: number): Piece | undefined {
    return this.#pieces[this.#placeOf(bytes, 0)];
  }

  /** The best fit that lies in a block of at most `blockBytes`, among the first few. */
  bestFitWithin(bytes: number, blockBytes: number): Piece | undefined {
    const first = this.#placeOf(bytes, 0);
    for (let i = first; i < Math.min(first + MOST_LOOKS, this.#pieces.length); i++) {
      if (this.#pieces[i].block.bytes <= blockBytes) return this.#pieces[i];
    }
  }

  /** Adds a piece, merged with its free neighbours here and in `commons`. */
  add(piece: Piece, commons: Heap = this): void {
    const { before, after } = piece;
    if (after?.heap === this || after?.heap === commons) {
      after.heap.remove(after);
      piece.absorbNext();
    }
    let merged = piece;
    if (before?.heap === this || before?.heap === commons) {
      before.heap.remove(before);
      before.absorbNext();
      merged = before;
    }
    merged.heap = this;
    this.bytes += merged.bytes;
    this.#pieces.splice(this.#placeOf(merged.bytes, merged.address), 0, merged);
  }

  remove(piece: Piece): void {
    this.#pieces.splice(this.#placeOf(piece.bytes, piece.address), 1);
    this.bytes -= piece.bytes;
    piece.heap = undefined;
  }

  /** Takes the first `bytes` of one of its pieces, and keeps the rest. */
  cut(piece: Piece, bytes: number): Piece {
    this.remove(piece);
    if (piece.bytes > bytes) this.add(piece.split(bytes));
    return piece;
  }

  takeAll(): Piece[] {
    const pieces = this.#pieces.splice(0);
    for (const piece of pieces) piece.heap = undefined;
    this.bytes = 0;
    return pieces;
  }

  #placeOf(bytes: number, address: number): number {
    let low = 0;
    let high = this.#pieces.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      const other = this.#pieces[middle];
      if (other.bytes < bytes || (other.bytes === bytes && other.address < address)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
