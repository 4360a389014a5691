import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { Busboy } from "@fastify/busboy";
import { ApiError } from "./ApiError.ts";
import type { Exchange } from "./Exchange.ts";
import { nextTurn } from "./nextTurn.ts";
import { receive } from "./readBody.ts";

export type FormPart = readonly [name: string, bytes: Buffer];

const MOST_PARTS = 100;

async function parse(pieces: readonly Buffer[], contentType: string): Promise<FormPart[]> {
  // A part's name says whether it is text. Clients differ in the headers that they give a file.
  const parser = new Busboy({
    headers: { "content-type": contentType },
    isPartAFile: () => true,
    limits: { parts: MOST_PARTS, headerPairs: 16, headerSize: 2 ** 13 },
  });
  const parts: Promise<FormPart>[] = [];
  parser.on("file", (name = "", stream) => {
    const part = buffer(stream).then((bytes): FormPart => [name, bytes]);
    part.catch((error) => parser.destroy(error));
    parts.push(part);
  });
  parser.on("partsLimit", () => parser.destroy(new ApiError(413, `the form has over ${MOST_PARTS} parts`)));
  async function feed(): Promise<void> {
    for (const piece of pieces) {
      if (parser.destroyed) return;
      parser.write(piece);
      await nextTurn();
    }
    parser.end();
  }
  await Promise.all([finished(parser), feed()]);
  return Promise.all(parts);
}

/** The parts of a multipart form, in order. Its bytes count against the budget until the answer is sent. */
export async function readForm(exchange: Exchange, mostBytes: number): Promise<FormPart[]> {
  const contentType = exchange.incoming.headers["content-type"] ?? "";
  if (!/^multipart\/form-data\b/i.test(contentType))
    throw new ApiError(415, "the body must be multipart/form-data, with each picture as a file");
  return parse(await receive(exchange, mostBytes), contentType).catch((error) => {
    throw error instanceof ApiError ? error : new ApiError(400, `the form cannot be read: ${error.message}`);
  });
}
