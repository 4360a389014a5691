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

function isPlain(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return true;
  return !(value instanceof LazyArray || value instanceof RawJson) && Object.values(value).every(isPlain);
}

/** A value's JSON in pieces, none of which holds more than one item of a `LazyArray`. */
export function* jsonPieces(value: unknown): Generator<string> {
  if (isPlain(value)) return yield JSON.stringify(value);
  if (value instanceof RawJson) return yield value.text;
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
