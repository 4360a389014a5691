// Writes a request's pictures, together or as an event for each.
import { type Answering, sendEvents, sendWhole } from "../answer.ts";
import { Base64 } from "../jsonPieces.ts";
import type { PictureFile } from "./PictureQueue.ts";
import type { ImageCall } from "./readImageCall.ts";

interface PictureAnswering extends Pick<Answering, "exchange" | "headers"> {
  /** The type of a picture's event. */
  readonly event: string;
  run(deliver: (file: PictureFile) => void): Promise<void>;
}

const now = (): number => Math.floor(Date.now() / 1000);
const itemOf = ({ bytes, seed }: PictureFile): object => ({ b64_json: new Base64(bytes), seed });

/** Settles when the pipeline is done, maybe before all is written. It is rejected only if nothing was. */
export async function answerPictures({ format, isStreamed }: ImageCall, answering: PictureAnswering): Promise<void> {
  const { exchange, headers, event, run } = answering;
  if (!isStreamed) {
    const files: PictureFile[] = [];
    await run((file) => files.push(file));
    const { size } = files[0];
    return sendWhole({ created: now(), output_format: format, size, data: files.map(itemOf) }, exchange, headers);
  }
  const shared = { type: event, output_format: format, background: "auto", quality: "auto" };
  return sendEvents(
    { exchange, headers, isPaced: true, fail: (error) => [{ name: "error", data: error.body }] },
    async (stream) => {
      await run((file) => {
        stream.send([{ name: event, data: { ...shared, created_at: now(), size: file.size, ...itemOf(file) } }]);
        stream.open();
      });
      return [];
    },
  );
}
