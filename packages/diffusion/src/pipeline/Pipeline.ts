import { type Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { attributed, limitArguments, showBytes } from "@warpfuse/core/kit";
import { roomOn } from "@warpfuse/layers";
import type { Models } from "../models/loadModels.ts";
import { decode, decodingBytes, encode } from "../models/vae.ts";
import { Denoiser } from "./Denoiser.ts";
import { checkRequest, gridOf, type ImageRequest, sizeForEditing } from "./ImageRequest.ts";
import { Picture, readPicture, type Size } from "./pictures.ts";
import type { Kind } from "./positions.ts";
import type { Schedule } from "./schedule.ts";

/** A loaded model of images, from `loadPipeline`. Calls that overlap take turns step by step. */
export class Pipeline implements Disposable {
  readonly #device: Device;
  readonly #kind: Kind;
  readonly #models: Models;
  readonly #denoiser: Denoiser;

  /** @internal */
  constructor(device: Device, kind: Kind, schedule: Schedule, models: Models) {
    this.#device = device;
    this.#kind = kind;
    this.#models = models;
    this.#denoiser = new Denoiser({ device, kind, schedule, model: models.transformer });
  }

  async generate(request: ImageRequest): Promise<Picture> {
    try {
      const settings = checkRequest(request, this.#kind, this.#models.transformer.config);
      const source =
        request.image === undefined
          ? undefined
          : await readPicture(request.image, (own) => sizeForEditing(request, own));
      const { width = 1024, height = 1024 } = source ?? request;
      const grid = gridOf({ width, height }, request);
      this.#denoiser.expectRunning(request.signal);
      this.#expectRoom({ width, height });
      using reference = source && this.#encode(source);
      using latents = await this.#denoiser.denoise({ ...request, ...settings, grid, reference });
      using image = decode(this.#models.vae, latents, grid.rows);
      return new Picture({ width, height }, ...(await Promise.all([image.toArray(), latents.toArray()])));
    } catch (error) {
      throw attributed("generate", error);
    }
  }

  dispose(): void {
    for (const it of [this.#denoiser, ...this.#models.owned]) it[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Decoding takes the most memory, and comes last. */
  #expectRoom(size: Size): void {
    const [bytes, room] = [decodingBytes(this.#models.vae.config, size.width * size.height), roomOn(this.#device)];
    if (bytes <= room.bytes) return;
    const need = `a picture of ${size.width} x ${size.height} needs ${showBytes(bytes)} beside the weights`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `${need}, and ${room.name} has room for ${showBytes(room.bytes)}`);
  }

  #encode({ width, height, pixels }: Size & { pixels: Uint8Array }): Tensor<"float32"> {
    return scope(() => {
      const values = this.#device.tensor(
        new Float32Array(pixels).map((it) => it / 127.5 - 1),
        [height, width, 3],
        "float32",
      );
      const image = this.#device.zeros([height, width, 8], "bfloat16");
      image.narrow(2, 0, 3).copyFrom(values.cast("bfloat16"));
      return encode(this.#models.vae, image);
    });
  }
}

limitArguments(Pipeline, { generate: 1 });
