/** Code points, as the sorted places where membership changes: `[48, 58]` is the ten digits. */
export type CharSet = readonly number[];

export const CODE_POINTS = 0x110000;

/** The index of the last element that is at most `value`, or -1. */
export function lastAtMost(sorted: ArrayLike<number>, value: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export function has(set: CharSet, codePoint: number): boolean {
  return lastAtMost(set, codePoint) % 2 === 0;
}

export function complement(set: CharSet): CharSet {
  const fromStart = set[0] === 0 ? set.slice(1) : [0, ...set];
  return fromStart.at(-1) === CODE_POINTS ? fromStart.slice(0, -1) : [...fromStart, CODE_POINTS];
}

export function union(sets: readonly CharSet[]): CharSet {
  const ranges = sets.flatMap((set) => Array.from({ length: set.length / 2 }, (_, i) => set.slice(2 * i, 2 * i + 2)));
  const result: number[] = [];
  for (const [start, end] of ranges.sort((a, b) => a[0] - b[0])) {
    const last = result.length - 1;
    if (last >= 0 && start <= result[last]) result[last] = Math.max(result[last], end);
    else result.push(start, end);
  }
  return result;
}

let everyCharacter: string | undefined;

function spellEveryCharacter(): string {
  const starts = Array.from({ length: CODE_POINTS / 0x800 }, (_, i) => i * 0x800).filter((it) => it !== 0xd800);
  const offsets = Array.from({ length: 0x800 }, (_, i) => i);
  return starts.map((start) => String.fromCodePoint(...offsets.map((it) => start + it))).join("");
}

/** What a class such as `\p{L}` matches, by JavaScript's own Unicode tables. It takes some milliseconds. */
export function matchedBy(characterClass: string): CharSet {
  everyCharacter ??= spellEveryCharacter();
  const runs = everyCharacter.matchAll(new RegExp(`${characterClass}+`, "gu"));
  return [...runs].flatMap(([run]) => {
    const last = [...run.slice(-2)].at(-1) as string;
    return [run.codePointAt(0) as number, (last.codePointAt(0) as number) + 1];
  });
}
