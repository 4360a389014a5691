import { createReadStream } from "node:fs";
import { mkdir, readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileError, itemBytes, product, writeAtomically, writeFolderAtomically } from "@warpfuse/core/kit";
import type { Conversion, Part } from "./Conversion.ts";

export interface ModelFolderContents {
  /** The folder whose tokenizer, template and other small files are copied. */
  readonly source: string;
  /** The new config.json. */
  readonly config: object;
  /** The parts of one group stay in one shard. */
  readonly groups: readonly (readonly Part[])[];
  readonly shardBytes: number;
}

/** Hidden files, and weights in any format with their indexes. */
const NOT_COPIED =
  /^\.|^config\.json$|\.(safetensors|bin|pth?|ckpt|gguf|onnx(_data)?|h5|msgpack|ot|tflite)(\.index.*)?$/i;
const TEMPLATES = "additional_chat_templates";

const bytesOf = (parts: readonly Part[]): number =>
  parts.reduce((sum, { shape, dtype }) => sum + product(shape) * itemBytes(dtype), 0);

function shardsOf({ groups, shardBytes }: ModelFolderContents): Map<string, Part[]> {
  const shards: Part[][] = [];
  let room = -1;
  for (const group of groups) {
    if (bytesOf(group) > room) {
      shards.push([]);
      room = shardBytes;
    }
    shards[shards.length - 1].push(...group);
    room -= bytesOf(group);
  }
  const padded = (count: number): string => String(count).padStart(5, "0");
  const endingOf = (i: number): string => (shards.length > 1 ? `-${padded(i + 1)}-of-${padded(shards.length)}` : "");
  return new Map(shards.map((parts, i) => [`model${endingOf(i)}.safetensors`, parts]));
}

/** Links are followed, because Hugging Face's cache is made of them. */
async function copySmallFiles(from: string, to: string): Promise<void> {
  for (const name of (await readdir(from)).filter((it) => !NOT_COPIED.test(it))) {
    const source = join(from, name);
    const target = join(to, name);
    const stats = await stat(source).catch((error) => Promise.reject(fileError(source, error)));
    if (stats.isFile()) await writeAtomically(target, (file) => writeFile(file, createReadStream(source)));
    else if (name === TEMPLATES) await mkdir(target).then(() => copySmallFiles(source, target));
  }
}

/** Writes a folder in Hugging Face's layout, whole or not at all. */
export function writeModelFolder(target: string, conversion: Conversion, contents: ModelFolderContents): Promise<void> {
  return writeFolderAtomically(target, async (folder) => {
    const writeJson = (name: string, value: object): Promise<void> =>
      writeAtomically(join(folder, name), (file) => file.writeFile(`${JSON.stringify(value, null, 2)}\n`));
    await copySmallFiles(contents.source, folder);
    await writeJson("config.json", contents.config);
    const shards = [...shardsOf(contents)];
    for (const [name, parts] of shards) await conversion.write(join(folder, name), parts, { format: "pt" });
    if (shards.length === 1) return;
    await writeJson("model.safetensors.index.json", {
      metadata: { total_size: bytesOf(contents.groups.flat()) },
      weight_map: Object.fromEntries(shards.flatMap(([shard, parts]) => parts.map(({ name }) => [name, shard]))),
    });
  });
}
