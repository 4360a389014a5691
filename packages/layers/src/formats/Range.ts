export type Range = readonly [first: number, length: number];
