import { WarpfuseError } from "@warpfuse/core";
import { isRecord } from "@warpfuse/core/kit";
import type { FileSource } from "./FileSource.ts";
import { type JsonObject, readObject, readText } from "./folderFiles.ts";
import { Tokenizer } from "./Tokenizer.ts";

/** `bos_token`, `eos_token` and their like, which are stored as strings or as objects. */
function namedTokens(config: JsonObject): Record<string, string> {
  const entries = Object.entries(config).map(([key, value]) => [key, isRecord(value) ? value.content : value]);
  return Object.fromEntries(entries.filter(([key, text]) => /_token$/.test(key as string) && typeof text === "string"));
}

export async function loadTokenizer(source: FileSource): Promise<Tokenizer> {
  const optional = async (name: string) => {
    await source.fetch([name], "optional");
    return readObject(source.path, name);
  };
  await source.fetch(["tokenizer.json"], "required");
  const definition = await readObject(source.path, "tokenizer.json");
  if (!definition) {
    throw new WarpfuseError("ERR_FILE", "the model has no tokenizer.json; AutoTokenizer's save_pretrained writes one");
  }
  await source.fetch(["tokenizer_config.json", "chat_template.jinja"], "optional");
  const config = (await readObject(source.path, "tokenizer_config.json")) ?? {};
  const tokens = namedTokens(
    "eos_token" in config ? config : { ...(await optional("special_tokens_map.json")), ...config },
  );
  const template =
    (await readText(source.path, "chat_template.jinja")) ??
    config.chat_template ??
    (await optional("chat_template.json"))?.chat_template;
  return new Tokenizer(definition, tokens, template);
}
