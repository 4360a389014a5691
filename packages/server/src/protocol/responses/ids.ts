// An item's id holds its response's, so the store needs no index of items.
import { randomUUID } from "node:crypto";
import type { Block } from "../Blocks.ts";

const PREFIXES = { reasoning: "rs", text: "msg", call: "fc" };

export const newResponseId = (): string => `resp_${randomUUID().replaceAll("-", "")}`;

export function itemIdOf(responseId: string, { kind, index }: Block): string {
  return `${responseId.replace("resp", PREFIXES[kind])}${index}`;
}

export function responseIdOf(itemId: string): string {
  return `resp_${itemId.split("_", 2)[1]?.slice(0, 32)}`;
}
