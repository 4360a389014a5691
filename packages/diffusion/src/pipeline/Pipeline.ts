import { randomInt } from "node:crypto";
import { type Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { attributed, expectMethodArguments, showBytes } from "@warpfuse/core/kit";
import { roomOn } from "@warpfuse/layers";
import { EncoderMemory } from "../encoders/EncoderMemory.ts";
import type { PromptEncoder, PromptJob } from "../encoders/PromptEncoder.ts";
import type { ImageModel } from "../families/Family.ts";
import type { Networks } from "../models/loadNetworks.ts";
import type { Half, Latents } from "../models/networks.ts";
import { Denoiser } from "./Denoiser.ts";
import type { Grid } from "./Grid.ts";
import { checkRequest, gridOf, type ImageRequest, readSource, type Settings } from "./ImageRequest.ts";
import { Picture, type Pixels, type Size } from "./pictures.ts";

/** @internal */
export interface PipelineParts {
  readonly device: Device;
  readonly model: ImageModel;
  readonly networks: Networks;
  /** Called for the first prompt. */
  openEncoder(signal: AbortSignal | undefined): Promise<PromptEncoder>;
  onLoad?(done: number, total: number): void;
}

type Embeddings = Pick<ImageRequest, "promptEmbeds" | "pooledEmbeds" | "negativeEmbeds">;

/** A loaded model of images, from `loadPipeline`. Calls that overlap take turns step by step. */
export class Pipeline implements Disposable {
  readonly #parts: PipelineParts;
  readonly #denoiser: Denoiser;
  readonly #memory: EncoderMemory;
  #encoder: PromptEncoder | undefined;

  /** @internal */
  constructor(parts: PipelineParts) {
    this.#parts = parts;
    this.#denoiser = new Denoiser(parts.device, parts.model, parts.networks.transformer);
    this.#memory = new EncoderMemory(parts.device);
  }

  async generate(request: ImageRequest): Promise<Picture> {
    expectMethodArguments("generate", arguments, 1);
    const owned: Tensor[] = [];
    const own = (tensor: Half): Half => owned[owned.push(tensor) - 1] as Half;
    try {
      const { model, networks } = this.#parts;
      const settings = checkRequest(request, model.rules);
      const image = await readSource(request);
      const { width = 1024, height = 1024 } = image ?? request;
      const grid = gridOf({ width, height }, request);
      this.#denoiser.expectRunning(request.signal);
      const reserve = this.#makeRoom({ width, height }, grid);
      using reference = image && this.#encode(image);
      const embeddings = await this.#embed(request, settings, { image, reserve, own });
      const { seed = request.noise ? undefined : randomInt(2 ** 47) } = request;
      const denoised = await this.#denoiser.denoise({ ...request, ...settings, ...embeddings, seed, grid, reference });
      using latents = denoised.latents;
      using bytes = networks.vae.decode(latents, grid);
      const [pixels, values] = await Promise.all([bytes.toBytes(), latents.toArray()]);
      return new Picture({ width, height, pixels }, values, seed, denoised.stepMilliseconds);
    } catch (error) {
      throw attributed("generate", error);
    } finally {
      for (const tensor of owned) tensor.dispose();
    }
  }

  dispose(): void {
    for (const it of [this.#denoiser, this.#memory, ...this.#parts.networks.owned]) it[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Gives what the steps and the decoder take together, since graphs keep their memory. */
  #makeRoom(size: Size, { rows, columns }: Grid): number {
    const { device, model, networks } = this.#parts;
    const imageTokens = (model.rules.edits ? 2 : 1) * rows * columns;
    const bytes = networks.transformer.stepBytes(imageTokens) + networks.vae.decodingBytes(size.width * size.height);
    this.#memory.makeRoom(bytes);
    const room = roomOn(device);
    if (bytes <= room.bytes) return bytes;
    const need = `a picture of ${size.width} x ${size.height} needs ${showBytes(bytes)} beside the weights`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `${need}, and ${room.name} has room for ${showBytes(room.bytes)}`);
  }

  #encode({ width, height, pixels }: Pixels): Latents {
    const { device, networks } = this.#parts;
    return scope(() => networks.vae.encode(device.fromBytes(pixels, [height, width, 3], "uint8")));
  }

  async #embed(
    { promptEmbeds, signal }: ImageRequest,
    { texts, maxTextTokens: tokens }: Settings,
    job: Pick<PromptJob, "image" | "reserve" | "own">,
  ): Promise<Embeddings & Required<Pick<Embeddings, "promptEmbeds">>> {
    const prompts = Object.values(texts);
    if (promptEmbeds && prompts.length === 0) return { promptEmbeds };
    const opened = this.#encoder ?? (await this.#parts.openEncoder(signal));
    this.#encoder ??= opened;
    const { onLoad = () => {} } = this.#parts;
    const expectRunning = (): void => this.#denoiser.expectRunning(signal);
    const { texts: rows, pooled } = await this.#encoder({
      ...job,
      prompts,
      tokens,
      memory: this.#memory,
      expectRunning,
      onLoad,
    });
    const named = Object.fromEntries(Object.keys(texts).map((name, i) => [name, rows[i]]));
    return { ...named, promptEmbeds: promptEmbeds ?? rows[0], ...(pooled && { pooledEmbeds: pooled }) };
  }
}
