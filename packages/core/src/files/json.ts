import { formatError, InputFile } from "./InputFile.ts";

/** The limit that the safetensors format sets for a header serves for every JSON file. */
export const MOST_JSON_BYTES = 100_000_000;

/** Parses JSON from a file. One that a person edited may start with a byte-order mark. */
export function parseJson(bytes: Uint8Array, what: string): unknown {
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw formatError(`${what} is not valid JSON in UTF-8`);
  }
}

export function readJsonFile(path: string): Promise<unknown> {
  return InputFile.with(path, async (file) => {
    if (file.size > MOST_JSON_BYTES) throw formatError("the file is above the limit of 100 MB");
    return parseJson(await file.read(0, file.size), "the file");
  });
}
