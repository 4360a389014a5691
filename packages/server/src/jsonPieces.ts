/** `items.map(make)`, done while the answer is written. It is for arrays that would take long to make at once. */
export class LazyArray<Item> {
  readonly #items: readonly Item[];
  readonly #make: (item: Item, index: number) => unknown;

  constructor(items: readonly Item[], make: (item: Item, index: number) => unknown) {
    this.#items = items;
    this.#make = make;
  }

  *entries(): Generator<[number, unknown]> {
    for (const [index, item] of this.#items.entries()) yield [index, this.#make(item, index)];
  }
}

/** JSON that is written as it is, so that its numbers keep their digits. */
export class RawJson {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A multiple of 3, so that only the last piece is padded. */
const BASE64_PIECE_BYTES = 48 * 2 ** 10;

/** Bytes that become a string while the answer is written. */
export class Base64 {
  readonly #bytes: Buffer;

  constructor({ buffer, byteOffset, length }: Uint8Array) {
    this.#bytes = Buffer.from(buffer, byteOffset, length);
  }

  *pieces(): Generator<string> {
    yield '"';
    for (let at = 0; at < this.#bytes.length; at += BASE64_PIECE_BYTES)
      yield this.#bytes.toString("base64", at, at + BASE64_PIECE_BYTES);
    yield '"';
  }
}

function isPlain(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (value instanceof LazyArray || value instanceof RawJson || value instanceof Base64) return false;
  return (Array.isArray(value) ? value : Object.values(value)).every(isPlain);
}

/** A value's JSON in pieces, none of which holds more than one item of a `LazyArray`. */
export function* jsonPieces(value: unknown): Generator<string> {
  if (isPlain(value)) return yield JSON.stringify(value);
  if (value instanceof RawJson) return yield value.text;
  if (value instanceof Base64) return yield* value.pieces();
  const isArray = value instanceof LazyArray || Array.isArray(value);
  let comma = "";
  yield isArray ? "[" : "{";
  for (const [key, part] of isArray ? value.entries() : Object.entries(value as object)) {
    if (part === undefined) continue;
    yield isArray ? comma : `${comma}${JSON.stringify(key)}:`;
    yield* jsonPieces(part);
    comma = ",";
  }
  yield isArray ? "]" : "}";
}
