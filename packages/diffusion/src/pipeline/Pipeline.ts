import { randomInt } from "node:crypto";
import { type Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { attributed, expectMethodArguments, showBytes } from "@warpfuse/core/kit";
import { roomOn } from "@warpfuse/layers";
import { EncoderMemory } from "../encoders/EncoderMemory.ts";
import type { EncodedPrompts, PromptEncoder, PromptJob } from "../encoders/PromptEncoder.ts";
import type { ImageModel } from "../families/Family.ts";
import type { Networks } from "../models/loadNetworks.ts";
import type { Latents } from "../models/networks.ts";
import { Denoiser } from "./Denoiser.ts";
import { checkRequest, gridOf, type ImageRequest, readSources, type Settings } from "./ImageRequest.ts";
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
    const own = <T extends Tensor>(tensor: T): T => owned[owned.push(tensor) - 1] as T;
    try {
      const { model, networks } = this.#parts;
      const settings = checkRequest(request, model.rules);
      const { width, height, images } = await readSources(request, model.rules);
      const grid = gridOf({ width, height }, request);
      this.#denoiser.expectRunning(request.signal);
      const reserve = this.#makeRoom({ width, height }, images, settings.isGuided ? 2 : 1);
      const { places, ...embeddings } = await this.#embed(request, settings, { images, reserve, own });
      const references = images.map((it, i) => ({
        latents: own(this.#encode(it)),
        grid: gridOf(it),
        place: places?.[i],
      }));
      const { seed = request.noise ? undefined : randomInt(2 ** 47) } = request;
      const denoised = await this.#denoiser.denoise({ ...request, ...settings, ...embeddings, seed, grid, references });
      using latents = denoised.latents;
      using bytes = networks.vae.decode(latents, grid);
      const [pixels, values] = await Promise.all([bytes.toBytes(), latents.toArray()]);
      return new Picture(
        { width, height, channels: model.rules.channels, pixels },
        values,
        seed,
        denoised.stepMilliseconds,
      );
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
  #makeRoom(size: Size, images: readonly Size[], prompts: number): number {
    const { device, networks } = this.#parts;
    const [noisy, ...others] = [size, ...images].map((it) => gridOf(it)).map((it) => it.rows * it.columns);
    const references = others.reduce((sum, it) => sum + it, 0);
    const bytes =
      networks.transformer.stepBytes(noisy, references, prompts) + networks.vae.decodingBytes(size.width * size.height);
    this.#memory.makeRoom(bytes);
    const room = roomOn(device);
    if (bytes <= room.bytes) return bytes;
    const need = `a picture of ${size.width} x ${size.height} needs ${showBytes(bytes)} beside the weights`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `${need}, and ${room.name} has room for ${showBytes(room.bytes)}`);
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
