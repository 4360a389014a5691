import { randomInt } from "node:crypto";
import { type Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { attributed, expectInteger, expectMethodArguments, formatError, showBytes } from "@warpfuse/core/kit";
import { roomOn } from "@warpfuse/layers";
import { EncoderMemory } from "../encoders/EncoderMemory.ts";
import type { EncodedPrompts, PromptEncoder, PromptJob } from "../encoders/PromptEncoder.ts";
import type { ImageModel } from "../families/Family.ts";
import { LoraMemory } from "../lora/LoraMemory.ts";
import { loraTargets, type Targets } from "../lora/loraTargets.ts";
import { readLoras } from "../lora/readLora.ts";
import type { Networks } from "../models/loadNetworks.ts";
import type { Latents } from "../models/networks.ts";
import type { Settings } from "./checkRequest.ts";
import { type Denoised, Denoiser, type Job } from "./Denoiser.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import { type ModelMetadata, metadataOf, type PictureMetadata } from "./metadata.ts";
import { type OpenedRequest, openRequest } from "./openRequest.ts";
import { Picture } from "./Picture.ts";
import type { Pixels } from "./pictures.ts";
import type { Defaults } from "./RequestRules.ts";
import { warnIfImageIsLost } from "./repainting.ts";
import { gridOf } from "./sizes.ts";

/** @internal */
export interface PipelineParts {
  readonly device: Device;
  readonly model: ImageModel;
  readonly networks: Networks;
  readonly metadata: ModelMetadata;
  readonly mergeLoras?: boolean | undefined;
  /** Called for the first prompt. */
  openEncoder(signal: AbortSignal | undefined): Promise<PromptEncoder>;
  onLoad?(done: number, total: number): void;
}

type Embeddings = Pick<ImageRequest, "promptEmbeds" | "pooledEmbeds" | "negativeEmbeds">;

/** Keeps a tensor until the request ends. */
type Own = <T extends Tensor>(tensor: T) => T;

/** What a model takes. */
export interface PipelineInfo {
  readonly name: string;
  /** Whether it edits an `image` as the prompt says. Any other model starts its steps from one. */
  readonly edits: boolean;
  /** Of its pictures. */
  readonly channels: 3 | 4;
  readonly defaults: Defaults;
}

const MOST_PICTURES = 1000;

/** One for each picture. They count up from the request's, or from a random one. */
function seedsOf({ noise, seed = randomInt(2 ** 47) }: ImageRequest, count: number): (number | undefined)[] {
  expectInteger("count", count, 1, MOST_PICTURES);
  if (noise && count > 1) throw new WarpfuseError("ERR_ARGUMENT", "noise makes one picture; for several, give a seed");
  expectInteger("seed", seed, 0, Number.MAX_SAFE_INTEGER - (count - 1));
  return Array.from({ length: count }, (_, i) => (noise ? undefined : seed + i));
}

/** A LoRA whose training diverged would otherwise give a black picture, and no word of why. */
function expectFinite(latents: Float32Array): void {
  if (!latents.every(Number.isFinite))
    throw formatError("with these LoRAs the latents are not finite: one holds NaN, or is far too strong");
}

/**
 * A loaded model of images, from `loadPipeline`. Calls that overlap take turns step by step, but those with LoRAs
 * picture by picture.
 */
export class Pipeline implements Disposable {
  readonly info: PipelineInfo;
  readonly #parts: PipelineParts;
  readonly #denoiser: Denoiser;
  readonly #memory: EncoderMemory;
  readonly #loras: LoraMemory;
  #encoder: PromptEncoder | undefined;

  /** @internal */
  constructor(parts: PipelineParts) {
    const { device, model, networks, mergeLoras } = parts;
    const { name, edits, channels = 3, defaults } = model.rules;
    this.info = { name, edits, channels, defaults: { ...defaults } };
    this.#parts = parts;
    this.#denoiser = new Denoiser(device, model, networks.transformer);
    this.#memory = new EncoderMemory(device);
    this.#loras = new LoraMemory(networks.origin, mergeLoras, (it) => this.#denoiser.forget(it));
  }

  async generate(request: ImageRequest): Promise<Picture> {
    expectMethodArguments("generate", arguments, 1);
    const pictures: Picture[] = [];
    for await (const it of this.#pictures("generate", request, 1)) pictures.push(it);
    return pictures[0];
  }

  /** `count` pictures, whose seeds count up from the request's. The prompt and any images are encoded once. */
  generateMany(request: ImageRequest, count: number): AsyncGenerator<Picture, void> {
    expectMethodArguments("generateMany", arguments, 2);
    return this.#pictures("generateMany", request, count);
  }

  /**
   * Refuses what `generate` would refuse of the request and its files, without work for the device. Gives the result's
   * size.
   */
  async check(request: ImageRequest): Promise<Pick<PictureMetadata, "width" | "height" | "steps">> {
    expectMethodArguments("check", arguments, 1);
    const opened = await this.#open(request).catch((error) => Promise.reject(attributed("check", error)));
    return { width: opened.width, height: opened.height, steps: opened.settings.steps };
  }

  /** Refuses a file that is not a LoRA of this model. */
  async checkLora(path: string): Promise<void> {
    expectMethodArguments("checkLora", arguments, 1);
    await readLoras([{ path }], this.#targets).catch((error) => Promise.reject(attributed("checkLora", error)));
  }

  dispose(): void {
    for (const it of [this.#denoiser, this.#loras, this.#memory, ...this.#parts.networks.owned]) it[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  readonly #targets = (): Targets => loraTargets(this.#parts.networks.origin.blueprint);

  #open(request: ImageRequest): Promise<OpenedRequest> {
    return openRequest(request, this.#parts.model.rules, this.#targets);
  }

  async *#pictures(caller: string, request: ImageRequest, count: number): AsyncGenerator<Picture, void> {
    const owned: Tensor[] = [];
    const own: Own = (tensor) => owned[owned.push(tensor) - 1] as typeof tensor;
    try {
      const opened = await this.#open(request);
      const seeds = seedsOf(request, count);
      this.#denoiser.expectRunning(request.signal);
      const job = await this.#prepare(request, opened, own);
      for (const seed of seeds) yield await this.#picture({ ...job, seed }, opened);
    } catch (error) {
      throw attributed(caller, error);
    } finally {
      for (const tensor of owned) tensor.dispose();
    }
  }

  /** Encodes what all of a request's pictures share. */
  async #prepare(request: ImageRequest, opened: OpenedRequest, own: Own): Promise<Job> {
    const { settings, grid, mask } = opened;
    const { device, model, networks } = this.#parts;
    const images = model.rules.edits ? opened.images : [];
    const reserve = this.#makeRoom(opened);
    const { places, ...embeddings } = await this.#embed(request, settings, { images, reserve, own });
    const encoded = opened.images.map((it) => own(this.#encode(it)));
    const references = images.map((it, i) => ({ latents: encoded[i], grid: gridOf(it), place: places?.[i] }));
    const job = { ...request, ...settings, ...embeddings, grid, references };
    const { strength } = settings;
    if (strength === undefined) return job;
    if (!mask) warnIfImageIsLost(settings.steps, strength);
    const [latents] = encoded;
    const isKept = mask && networks.vae.packPixels?.(grid, (x, y) => Number(!mask(x, y)));
    if (mask && !isKept) throw new WarpfuseError("ERR_ARGUMENT", `${model.rules.name} takes no mask`);
    const kept = isKept && own(device.fromBytes(isKept, latents.shape, "float32"));
    return { ...job, start: { latents, strength, kept } };
  }

  #denoise(job: Job, opened: OpenedRequest): Promise<Denoised> {
    if (opened.loras.length === 0) return this.#denoiser.denoise(job);
    const occasion = {
      signal: job.signal,
      expectRunning: () => this.#denoiser.expectRunning(job.signal),
      makeRoom: (bytes: number) => void this.#makeRoom(opened, bytes),
    };
    return this.#loras.use(opened.loras, occasion, (transformer) => this.#denoiser.denoise(job, transformer));
  }

  async #picture(job: Job, opened: OpenedRequest): Promise<Picture> {
    const { width, height, grid, loras } = opened;
    const denoised = await this.#denoise(job, opened);
    using latents = denoised.latents;
    if (loras.length > 0) expectFinite(await latents.toArray());
    using bytes = this.#parts.networks.vae.decode(latents, grid);
    const [pixels, values] = await Promise.all([bytes.toBytes(), latents.toArray()]);
    const metadata = metadataOf(this.#parts.metadata, job, opened, this.#loras.merges);
    return new Picture(
      { width, height, channels: this.info.channels, pixels },
      values,
      metadata,
      denoised.stepMilliseconds,
    );
  }

  /** Gives what the steps and the decoder take together, since graphs keep their memory. */
  #makeRoom({ width, height, grid, images, settings }: OpenedRequest, loraBytes = 0): number {
    const { device, model, networks } = this.#parts;
    const grids = model.rules.edits ? images.map((it) => gridOf(it)) : [];
    const references = grids.reduce((sum, it) => sum + it.rows * it.columns, 0);
    const stepBytes = networks.transformer.stepBytes(grid.rows * grid.columns, references, settings.isGuided ? 2 : 1);
    const bytes = stepBytes + networks.vae.decodingBytes(width * height) + loraBytes;
    this.#memory.makeRoom(bytes);
    if (bytes > roomOn(device).bytes) this.#loras.release();
    const room = roomOn(device);
    if (bytes <= room.bytes) return bytes;
    const work = `a picture of ${width} x ${height}${loraBytes > 0 ? " with these LoRAs" : ""}`;
    const sizes = `needs ${showBytes(bytes)} beside the weights, and ${room.name} has room for ${showBytes(room.bytes)}`;
    const advice = loraBytes > 0 && this.#loras.merges ? "; try mergeLoras: false" : "";
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `${work} ${sizes}${advice}`);
  }

  #encode({ width, height, channels = 3, pixels }: Pixels): Latents {
    const { device, networks } = this.#parts;
    return scope(() => networks.vae.encode(device.fromBytes(pixels, [height, width, channels], "uint8")));
  }

  async #embed(
    { promptEmbeds, signal }: ImageRequest,
    { texts, maxTextTokens: tokens }: Settings,
    job: Pick<PromptJob, "images" | "reserve" | "own">,
  ): Promise<Embeddings & Required<Pick<Embeddings, "promptEmbeds">> & Pick<EncodedPrompts, "places">> {
    const prompts = Object.values(texts);
    if (promptEmbeds && prompts.length === 0) return { promptEmbeds };
    const opened = this.#encoder ?? (await this.#parts.openEncoder(signal));
    this.#encoder ??= opened;
    const { onLoad = () => {} } = this.#parts;
    const expectRunning = (): void => this.#denoiser.expectRunning(signal);
    const {
      texts: rows,
      pooled,
      places,
    } = await this.#encoder({
      ...job,
      prompts,
      tokens,
      memory: this.#memory,
      expectRunning,
      onLoad,
    });
    const named = Object.fromEntries(Object.keys(texts).map((name, i) => [name, rows[i]]));
    return { ...named, places, promptEmbeds: promptEmbeds ?? rows[0], ...(pooled && { pooledEmbeds: pooled }) };
  }
}
