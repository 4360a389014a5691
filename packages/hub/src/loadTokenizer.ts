import { existsSync } from "node:fs";
import { join } from "node:path";
import { attempt, type JsonObject, parseWith, type Schema } from "@warpfuse/core/kit";
import { BlockingEncoder } from "./BlockingEncoder.ts";
import { configureTokenizer } from "./configureTokenizer.ts";
import { expectSound } from "./expectSound.ts";
import type { FileSource } from "./FileSource.ts";
import { readObject, readText } from "./folderFiles.ts";
import { lacking } from "./otherFormats.ts";
import { Tokenizer } from "./Tokenizer.ts";
import { classOf, pairsIn } from "./tokenizerClasses.ts";
import {
  ADDED_TOKEN,
  DEFINITION,
  type Definition,
  TOKENIZER_CONFIG,
  type TokenizerConfig,
  VOCABULARY,
} from "./tokenizerFiles.ts";

const VOCABULARY_FILES = ["vocab.json", "merges.txt"];

const checked = <T>(file: string, schema: Schema<T>, json: unknown): T =>
  attempt(file, () => parseWith(schema, json, "", "ERR_FORMAT"));

async function optionalObject(source: FileSource, name: string): Promise<JsonObject | undefined> {
  await source.fetch([name], "optional");
  return readObject(source.path, name);
}

/** tokenizer_config.json. One without `added_tokens_decoder` leaves the last word to special_tokens_map.json. */
export async function readTokenizerConfig(source: FileSource): Promise<TokenizerConfig> {
  const own = (await optionalObject(source, "tokenizer_config.json")) ?? {};
  const config = checked("tokenizer_config.json", TOKENIZER_CONFIG, own);
  if (config.added_tokens_decoder && "eos_token" in config) return config;
  const map = (await optionalObject(source, "special_tokens_map.json")) ?? {};
  const named = checked("special_tokens_map.json", TOKENIZER_CONFIG, map);
  return config.added_tokens_decoder ? { ...named, ...config } : { ...config, ...named };
}

/** What tokenizer.json would hold, but for the tokens that go around a text. */
async function readVocabulary(source: FileSource, config: TokenizerConfig): Promise<Definition | undefined> {
  const implied = classOf(config)?.implied;
  if (!implied) return undefined;
  await source.fetch(VOCABULARY_FILES, "required");
  const vocab = await readObject(source.path, "vocab.json");
  const merges = await readText(source.path, "merges.txt");
  if (!vocab || merges === undefined) return undefined;
  const added = config.added_tokens_decoder ? undefined : await optionalObject(source, "added_tokens.json");
  const byId = Object.entries(checked("added_tokens.json", VOCABULARY, added ?? {})).sort((a, b) => a[1] - b[1]);
  return {
    ...implied,
    added_tokens: byId.map(([content]) => ADDED_TOKEN.parse({ content })),
    model: { ...implied.model, type: "BPE", vocab: checked("vocab.json", VOCABULARY, vocab), merges: pairsIn(merges) },
  };
}

async function readDefinition(source: FileSource, config: TokenizerConfig): Promise<Definition> {
  // A cache that another tool filled does not record that the model lacks tokenizer.json.
  const isWhole = classOf(config)?.implied && VOCABULARY_FILES.every((it) => existsSync(join(source.path, it)));
  await source.fetch(["tokenizer.json"], isWhole ? "optional" : "required");
  const stored = await readObject(source.path, "tokenizer.json");
  const definition = stored
    ? checked("tokenizer.json cannot be used", DEFINITION, stored)
    : await readVocabulary(source, config);
  if (definition) return definition;
  throw await lacking(source, "tokenizer.json", "AutoTokenizer's save_pretrained writes one");
}

export async function loadTokenizer(source: FileSource): Promise<Tokenizer> {
  const config = await readTokenizerConfig(source);
  const { definition, ...tokens } = configureTokenizer(await readDefinition(source, config), config);
  expectSound(definition);
  await source.fetch(["chat_template.jinja"], "optional");
  const template =
    (await readText(source.path, "chat_template.jinja")) ??
    config.chat_template ??
    (await optionalObject(source, "chat_template.json"))?.chat_template;
  const recipe = { ...tokens, template, definition: JSON.stringify(definition) };
  const encoder = await BlockingEncoder.open(recipe.definition);
  return new Tokenizer({ recipe, definition, encoder, padsLeft: config.padding_side === "left" });
}
