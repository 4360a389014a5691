// Reads published configs with our own readers, and compares the tensors that they imply with the published indexes.
// Usage: checkPublishedConfigs.ts FOLDER, which holds a folder for each model, laid out as on the Hub. No weights are
// needed.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { type JsonObject, product } from "../packages/core/dist/kit.js";
import { readClipConfig } from "../packages/diffusion/dist/encoders/clip.js";
import { readT5Config, T5_UNREAD, t5Table } from "../packages/diffusion/dist/encoders/t5.js";
import { familyOf } from "../packages/diffusion/dist/families/familyOf.js";
import { openPipelineFolder } from "../packages/hub/dist/index.js";
import { readTokenizerConfig } from "../packages/hub/dist/loadTokenizer.js";
import { tensorsOf, type WeightTable } from "../packages/layers/dist/index.js";
import { readConfig } from "../packages/llm/dist/models/readConfig.js";
import { harmlessTensors, weightTable } from "../packages/llm/dist/models/weightTable.js";
import { readDefaults } from "../packages/llm/dist/text/readDefaults.js";
import { readJson } from "./shell.ts";

interface Index {
  readonly metadata?: { readonly total_size?: number };
  readonly weight_map: Record<string, string>;
}

interface Expectation {
  readonly table: WeightTable;
  readonly unread?: RegExp;
}

const parametersOf = (table: WeightTable): number => tensorsOf(table).reduce((sum, it) => sum + product(it.shape), 0);
const showBillions = (table: WeightTable): string => `${(parametersOf(table) / 1e9).toFixed(2)} billion parameters`;

/** An index has no shapes. Where we read all of its tensors, its total size checks them. */
function compareWithIndex(path: string, expect: (names: string[]) => Expectation): string {
  const { metadata, weight_map } = readJson<Index>(path);
  const names = Object.keys(weight_map);
  const { table, unread } = expect(names);
  const wanted = new Set(tensorsOf(table).map((it) => it.name));
  const missing = [...wanted].find((it) => !(it in weight_map));
  if (missing) throw new Error(`we need ${missing}, which the index lacks`);
  const unknown = names.find((it) => !wanted.has(it) && !unread?.test(it));
  if (unknown) throw new Error(`the index has ${unknown}, for which we have no place`);
  if (names.length > wanted.size || !metadata?.total_size) return `the names of ${wanted.size} tensors agree`;
  const bytesEach = metadata.total_size / parametersOf(table);
  if (bytesEach !== 2 && bytesEach !== 4) throw new Error(`our shapes would take ${bytesEach} bytes a parameter`);
  return `the names of ${wanted.size} tensors agree, and so does the size of ${showBillions(table)}`;
}

let checked = 0;

/** Runs `check` if the file exists. */
async function checkFile(path: string, check: (path: string) => unknown): Promise<void> {
  if (!existsSync(path)) return;
  checked++;
  try {
    const finding = await check(path);
    console.log(`${path}: ${typeof finding === "string" ? finding : "read"}`);
  } catch (error) {
    console.log(`${path}: FAILED: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}

function checkTokenizer(path: string): Promise<void> {
  const source = { path, fetch: async () => {}, list: async () => readdirSync(path) };
  return checkFile(join(path, "tokenizer_config.json"), () => readTokenizerConfig(source));
}

async function checkLanguageModel(folder: string): Promise<void> {
  const configOf = () => readConfig(readJson<JsonObject>(join(folder, "config.json")));
  await checkFile(join(folder, "config.json"), () => {
    const config = configOf();
    return `${config.layers.length} layers, ${showBillions(weightTable(config))}`;
  });
  await checkFile(join(folder, "generation_config.json"), (path) =>
    readDefaults({ config: {}, generationConfig: readJson<JsonObject>(path) }),
  );
  await checkFile(join(folder, "model.safetensors.index.json"), (path) =>
    compareWithIndex(path, (names) => {
      const config = configOf();
      const hasDrafts = config.canDraft && names.some((it) => it.startsWith("mtp."));
      const scales = config.storedAs ? "|\\.weight_scale(_inv)?$" : "";
      const unread = new RegExp(harmlessTensors(hasDrafts).source + scales);
      return { table: weightTable(config, { names, hasDrafts }), unread };
    }),
  );
  await checkTokenizer(folder);
}

async function checkPipeline(folder: string): Promise<void> {
  const { index, config } = await openPipelineFolder(folder);
  const describe = () => familyOf(index).describe({ index, config, names: [folder] });
  await checkFile(
    join(folder, "model_index.json"),
    async () => `${(await describe()).rules.name}, by the transformer's, the VAE's and the scheduler's configs`,
  );
  await checkFile(join(folder, "transformer/diffusion_pytorch_model.safetensors.index.json"), async (path) => {
    const model = await describe();
    return compareWithIndex(path, (names) => {
      const { groups, unread } = model.transformer(names);
      return { table: groups.map((it) => it.table), unread };
    });
  });
  for (const part of ["tokenizer", "tokenizer_2"]) await checkTokenizer(join(folder, part));
  if (index._class_name !== "FluxPipeline") return;
  await checkFile(join(folder, "text_encoder/config.json"), (path) => readClipConfig(readJson(path)));
  await checkFile(join(folder, "text_encoder_2/config.json"), (path) => readT5Config(readJson(path)));
  await checkFile(join(folder, "text_encoder_2/model.safetensors.index.json"), async (path) => {
    const t5 = readT5Config(await config("text_encoder_2"));
    return compareWithIndex(path, (names) => ({ table: t5Table(t5, names), unread: T5_UNREAD }));
  });
}

if (process.argv.length !== 3) throw new Error("Usage: checkPublishedConfigs.ts FOLDER");
for (const name of readdirSync(process.argv[2]).sort()) {
  const folder = join(process.argv[2], name);
  await (existsSync(join(folder, "model_index.json")) ? checkPipeline(folder) : checkLanguageModel(folder));
}
if (checked === 0) throw new Error(`${process.argv[2]} holds no model's folder with a config.`);
