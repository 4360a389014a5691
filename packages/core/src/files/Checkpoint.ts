import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { show } from "../expectations.ts";
import { formatError, InputFile } from "./InputFile.ts";
import { readJsonFile } from "./json.ts";
import { type Headers, listingOf, readHeaders, readIndex, readShard, type Shard } from "./listTensors.ts";
import type { StoredEntry } from "./safetensors.ts";
import type { TensorEntry, TensorListing } from "./TensorEntry.ts";
import { SHARD_ENDING } from "./weightsFileOf.ts";

/** Keyed by `metadata`, which stays with the tensors when a caller takes a `TensorFile` apart or renames them. */
const origins = new WeakMap<object, Checkpoint>();

/** A shard that was given alone still belongs to the checkpoint of the index beside it. */
async function placesAround(path: string): Promise<ReadonlyMap<string, string>> {
  if (!SHARD_ENDING.test(path)) return new Map();
  const stem = path.replace(SHARD_ENDING, "").replace(/\.safetensors$/i, "");
  const places = await readIndex(`${stem}.safetensors.index.json`).catch(() => new Map<string, string>());
  return [...places.values()].includes(join(path)) ? places : new Map();
}

interface Surroundings extends Pick<Headers, "places" | "shards"> {
  readonly failures: ReadonlyMap<string, Error>;
  readonly configPath: string;
  readonly config: unknown;
}

/** All that a checkpoint holds besides the tensors that were chosen: what a layer's meaning may depend on. */
export class Checkpoint {
  readonly chosen: TensorListing;
  /** The index, if there is one, and every shard. */
  readonly paths: readonly string[];
  /** The names of all tensors but the chosen, sorted. */
  readonly others: readonly string[];
  /** Why each shard that cannot be opened cannot. */
  readonly failures: ReadonlyMap<string, Error>;
  readonly configPath: string;
  /** The value of config.json, if there is one, or the Error that reading it gave. */
  readonly config: unknown;
  readonly #shards: ReadonlyMap<string, Shard>;
  readonly #places: ReadonlyMap<string, string>;
  readonly #givenPaths: ReadonlySet<string>;
  readonly #metadata: TensorListing["metadata"];
  readonly #cwd = process.cwd();

  private constructor(given: Headers, { places, shards, failures, configPath, config }: Surroundings) {
    const stored = [...shards.values()].flatMap(({ entries }) => [...entries.values()]);
    const unindexed = stored.filter(({ name }) => !shards.get(places.get(name) ?? "")?.entries.has(name));
    const chosenNames = new Set(given.wanted.map(({ name }) => name));
    this.chosen = listingOf(given.wanted, shards.values());
    this.paths = [...new Set([given.path, ...places.values()])];
    this.#givenPaths = new Set(given.places.values());
    this.#places = new Map([...places, ...unindexed.map(({ name, path }) => [name, path] as const)]);
    this.others = [...this.#places.keys()].filter((name) => !chosenNames.has(name)).sort();
    this.failures = failures;
    this.#shards = shards;
    this.#metadata = { ...this.chosen.metadata };
    this.configPath = configPath;
    this.config = config;
    origins.set(this.chosen.metadata, this);
  }

  /** Reads every header, and config.json. A fault is an error at once only in a chosen tensor's shard. */
  static async open(fileOrFolder: string, isChosen = (_name: string): boolean => false): Promise<Checkpoint> {
    const headers = await readHeaders(fileOrFolder, isChosen);
    const places = new Map([...(await placesAround(headers.path)), ...headers.places]);
    const shards = new Map(headers.shards);
    const failures = new Map<string, Error>();
    for (const path of new Set(places.values())) {
      if (shards.has(path)) continue;
      await InputFile.with(path, readShard).then(
        (shard) => shards.set(path, shard),
        (error) => failures.set(path, error),
      );
    }
    const configPath = join(dirname(headers.path), "config.json");
    const config = existsSync(configPath) ? await readJsonFile(configPath).catch((error) => error) : undefined;
    return new Checkpoint(headers, { places, shards, failures, configPath, config });
  }

  /** The checkpoint that `loadTensors` took this metadata from, if it did. */
  static of(metadata: object): Checkpoint | undefined {
    return origins.get(metadata);
  }

  /** Every tensor in the files that were given, chosen or not, whatever their index leaves out, misplaces or adds. */
  list(): TensorListing {
    for (const [path, failure] of this.failures) if (this.#givenPaths.has(path)) throw failure;
    const stored = [...this.#places]
      .filter(([, path]) => this.#givenPaths.has(path))
      .flatMap(([name, path]) => this.#shards.get(path)?.entries.get(name) ?? []);
    return { ...listingOf(stored, []), metadata: this.chosen.metadata };
  }

  /** The values of a metadata key that lost to another shard's. */
  shadowed(key: string): string[] {
    const values = new Set([...this.#shards.values()].map(({ metadata }) => metadata[key]));
    return [...values].filter((it) => it !== undefined && it !== this.#metadata[key]);
  }

  holds(name: string): boolean {
    return this.#places.has(name);
  }

  othersStartingWith(start: string): string[] {
    let first = 0;
    let end = this.others.length;
    while (first < end) {
      const middle = (first + end) >> 1;
      if (this.others[middle] < start) first = middle + 1;
      else end = middle;
    }
    while (this.others[end]?.startsWith(start)) end++;
    return this.others.slice(first, end);
  }

  /** A tensor's header. */
  entry(name: string): StoredEntry {
    const place = this.#places.get(name) as string;
    const entry = this.#shards.get(place)?.entries.get(name);
    if (entry) return entry;
    throw formatError(
      `${show(name)} cannot be read: ${this.failures.get(place)?.message ?? `${place} does not hold it`}`,
    );
  }

  /** Lets `use` read one of `others`, unless its file has changed since its header was read. */
  async read<T>(name: string, use: (entry: TensorEntry, file: InputFile) => Promise<T>): Promise<T> {
    const entry = this.entry(name);
    if ("problem" in entry) throw formatError(entry.problem);
    const path = resolve(this.#cwd, entry.path);
    return InputFile.with(path, (file) => {
      if (file.version === this.#shards.get(entry.path)?.version) return use({ ...entry, path }, file);
      throw formatError(`${show(name)} was not loaded, and the file has changed since`);
    });
  }
}
