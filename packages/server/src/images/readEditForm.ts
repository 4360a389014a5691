import { isUtf8 } from "node:buffer";
import { refusal } from "../ApiError.ts";
import type { FormPart } from "../readForm.ts";
import { VALUE_FIELDS } from "./imageFields.ts";

/** A request as either route gets it, still unchecked. */
export interface ImageBody {
  readonly fields: unknown;
  readonly images?: readonly Uint8Array[];
  readonly mask?: Uint8Array | undefined;
}

/** A longer value than this is no number or list of LoRAs, and is not worth parsing. */
const MOST_VALUE_CHARACTERS = 4096;

/** OpenAI's three. Others, such as SVG, can take any time to draw. */
const PICTURE_START = /^(\x89PNG|\xff\xd8\xff|RIFF.{4}WEBP)/s;

function pictureOf(name: string, bytes: Buffer): Buffer {
  if (PICTURE_START.test(bytes.toString("latin1", 0, 12))) return bytes;
  throw refusal(name, "must be a PNG, JPEG or WebP file");
}

function textOf(name: string, bytes: Buffer): string {
  if (!isUtf8(bytes)) throw refusal(name, "is not text in UTF-8; only image and mask are files");
  // Forms send each line break as CRLF, which a tokenizer would tell from the prompt as it was written.
  return bytes.toString().replaceAll("\r\n", "\n");
}

/** What is not JSON stays text, for the field's own check to refuse. */
function parsed(text: string): unknown {
  try {
    return text.length > MOST_VALUE_CHARACTERS
      ? text
      : JSON.parse(text.replace(/^(True|False)$/, (it) => it.toLowerCase()));
  } catch {
    return text;
  }
}

/** Clients write a list as `image[]`, `image[0]` or `image` repeated, and an object as JSON or as `loras[name]`. */
export function readEditForm(parts: readonly FormPart[]): ImageBody {
  const images: Uint8Array[] = [];
  const fields = new Map<string, unknown>();
  const loras = new Map<string, unknown>();
  let lastPlace = -1;
  for (const [fullName, bytes] of parts) {
    const name = fullName.slice(0, 100);
    const lora = name.match(/^loras\[(.*)\]$/)?.[1];
    if (fields.has(name) || (lora !== undefined && loras.has(lora))) throw refusal(name, "is given twice");
    const place = name.match(/^image\[(\d+)\]$/)?.[1];
    if (place !== undefined && Number(place) <= lastPlace) throw refusal(name, `comes after image[${lastPlace}]`);
    if (place !== undefined) lastPlace = Number(place);
    if (/^image(\[\d*\])?$/.test(name)) images.push(pictureOf("image", bytes));
    else if (name === "mask") fields.set(name, pictureOf(name, bytes));
    else if (lora !== undefined) loras.set(lora, parsed(textOf(name, bytes)));
    else fields.set(name, Object.hasOwn(VALUE_FIELDS, name) ? parsed(textOf(name, bytes)) : textOf(name, bytes));
  }
  if (images.length === 0) throw refusal("image", "is missing");
  if (loras.size > 0 && fields.has("loras")) throw refusal("loras", "is given twice");
  if (loras.size > 0) fields.set("loras", Object.fromEntries(loras));
  const { mask, ...rest } = Object.fromEntries(fields);
  return { fields: rest, images, mask: mask as Uint8Array | undefined };
}
