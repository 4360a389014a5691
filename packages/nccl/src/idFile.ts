// Passes the id through a shared file. Each other rank first writes a fresh token to FILE.RANK, and accepts only a FILE
// that repeats its token, so files left by an earlier run do no harm.
import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { isRecord, readJsonFile, show, writeAtomically } from "@warpfuse/core/kit";
import { failure } from "./binding.ts";

const POLL_MILLISECONDS = 20;

const read = (path: string): Promise<unknown> => readJsonFile(path).catch(() => undefined);
const write = (path: string, value: unknown): Promise<void> =>
  writeAtomically(path, (file) => file.writeFile(JSON.stringify(value)));

/** For rank 0: keeps the file answering every token until `joining` settles. */
export async function publishId(path: string, id: Uint8Array, size: number, joining: Promise<unknown>): Promise<void> {
  const settled = joining.then(
    () => true,
    () => true,
  );
  let published = "";
  try {
    do {
      const tokens = await Promise.all(Array.from({ length: size - 1 }, (_, i) => read(`${path}.${i + 1}`)));
      if (JSON.stringify(tokens) !== published) await write(path, { id: Buffer.from(id).toString("hex"), tokens });
      published = JSON.stringify(tokens);
    } while (!(await Promise.race([settled, sleep(POLL_MILLISECONDS, false)])));
  } finally {
    if (published) await rm(path, { force: true });
  }
}

export async function receiveId(path: string, rank: number, deadline: number): Promise<Uint8Array> {
  const token = randomUUID();
  await write(`${path}.${rank}`, token);
  try {
    for (; performance.now() < deadline; await sleep(POLL_MILLISECONDS)) {
      const offer = await read(path);
      if (isRecord(offer) && Array.isArray(offer.tokens) && offer.tokens[rank - 1] === token)
        return Buffer.from(String(offer.id), "hex");
    }
    throw failure(`rank 0 did not write ${show(path)} in time`);
  } finally {
    await rm(`${path}.${rank}`, { force: true });
  }
}
