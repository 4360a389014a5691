import { isUtf8 } from "node:buffer";
import { show } from "../expectations.ts";
import { formatError, InputFile } from "./InputFile.ts";

/** The limit that the safetensors format sets for a header serves for every JSON file. */
export const MOST_JSON_BYTES = 100_000_000;

/** A search for the fault parses the text some twenty times. */
const MOST_SEARCHED = 2 ** 22;

function complaintAbout(text: string): string {
  try {
    JSON.parse(text);
    return "";
  } catch (error) {
    return (error as Error).message;
  }
}

/** V8 tells the position of every fault but an unexpected token. That one ends the shortest start that has it. */
function positionOf(complaint: string, text: string): number | undefined {
  if (complaint.startsWith("Unexpected end")) return text.length;
  const told = complaint.match(/JSON at position (\d+)/);
  if (told) return Number(told[1]);
  if (text.length > MOST_SEARCHED) return undefined;
  let good = 0;
  let bad = text.length;
  while (bad - good > 1) {
    const middle = (good + bad) >> 1;
    if (complaintAbout(text.slice(0, middle)).startsWith("Unexpected token")) bad = middle;
    else good = middle;
  }
  return good;
}

function explain(complaint: string, text: string): string {
  if (text.trim() === "") return "it is empty";
  if (text.startsWith("version https://git-lfs")) return "it is a Git LFS pointer; run `git lfs pull`";
  const at = positionOf(complaint, text);
  if (at === undefined) return show(complaint);
  const before = text.slice(0, at);
  const after = text.slice(at, at + 20);
  let line = 1;
  let lineStart = 0;
  for (const { index } of before.matchAll(/\n/g)) [line, lineStart] = [line + 1, index + 1];
  const place = `at line ${line}, column ${at - lineStart + 1}`;
  if (after === "") return `it ends early, ${place}`;
  if (/^[\]}]/.test(after) && before.trimEnd().endsWith(",")) return `a trailing comma before the ${after[0]} ${place}`;
  const cause = complaint.startsWith("Unexpected token")
    ? "Unexpected text"
    : complaint.replace(/( in JSON)? at position.*/s, "");
  return `${cause[0].toLowerCase()}${cause.slice(1)} ${place}: ${show(after)}`;
}

/**
 * Parses JSON from a file. One that a person edited may start with a byte-order mark.
 * Finding a fault's line and column can take far longer than the parse, so a caller in a hurry may do without.
 */
export function parseJson(bytes: Uint8Array, what: string, { findsPlace = true } = {}): unknown {
  if (!isUtf8(bytes)) throw formatError(`${what} is not valid JSON: its encoding is not UTF-8`);
  const text = new TextDecoder().decode(bytes);
  try {
    return JSON.parse(text);
  } catch (error) {
    const { message } = error as Error;
    throw formatError(`${what} is not valid JSON: ${findsPlace ? explain(message, text) : show(message)}`);
  }
}

export function readJsonFile(path: string): Promise<unknown> {
  return InputFile.with(path, async (file) => {
    if (file.size > MOST_JSON_BYTES) throw formatError("the file is above the limit of 100 MB");
    return parseJson(await file.read(0, file.size), "the file");
  });
}
