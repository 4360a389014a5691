import { existsSync } from "node:fs";
import { join } from "node:path";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, isRecord, type JsonObject, show } from "@warpfuse/core/kit";
import { definitionFromVocabulary, isVocabularyEnough } from "./definitionFromVocabulary.ts";
import type { FileSource } from "./FileSource.ts";
import { readObject, readText } from "./folderFiles.ts";
import { Tokenizer } from "./Tokenizer.ts";

/** `bos_token`, `eos_token` and their like, which are stored as strings or as objects. */
function namedTokens(config: JsonObject): Record<string, string> {
  const entries = Object.entries(config).map(([key, value]) => [key, isRecord(value) ? value.content : value]);
  return Object.fromEntries(entries.filter(([key, text]) => /_token$/.test(key as string) && typeof text === "string"));
}

const VOCABULARY = ["vocab.json", "merges.txt"];

async function readDefinition(source: FileSource, config: JsonObject): Promise<JsonObject> {
  // A cache that another tool filled does not record that the model lacks tokenizer.json.
  const isWhole = isVocabularyEnough(config) && VOCABULARY.every((it) => existsSync(join(source.path, it)));
  await source.fetch(["tokenizer.json"], isWhole ? "optional" : "required");
  const definition = await readObject(source.path, "tokenizer.json");
  if (definition) return definition;
  if (isVocabularyEnough(config)) {
    await source.fetch(VOCABULARY, "required");
    const [vocab, merges] = [await readObject(source.path, "vocab.json"), await readText(source.path, "merges.txt")];
    if (vocab && merges !== undefined) return definitionFromVocabulary(config, vocab, merges);
  }
  throw new WarpfuseError("ERR_FILE", "the model has no tokenizer.json; AutoTokenizer's save_pretrained writes one");
}

export async function loadTokenizer(source: FileSource): Promise<Tokenizer> {
  const optional = async (name: string) => {
    await source.fetch([name], "optional");
    return readObject(source.path, name);
  };
  await source.fetch(["tokenizer_config.json"], "optional");
  const config = (await readObject(source.path, "tokenizer_config.json")) ?? {};
  const definition = await readDefinition(source, config);
  await source.fetch(["chat_template.jinja"], "optional");
  const tokens = namedTokens(
    "eos_token" in config ? config : { ...(await optional("special_tokens_map.json")), ...config },
  );
  const template =
    (await readText(source.path, "chat_template.jinja")) ??
    config.chat_template ??
    (await optional("chat_template.json"))?.chat_template;
  const side = config.padding_side ?? "right";
  if (side !== "left" && side !== "right")
    throw formatError(`tokenizer_config.json: padding_side is ${show(side)}: expected "left" or "right"`);
  return new Tokenizer(definition, tokens, template, side === "left");
}
