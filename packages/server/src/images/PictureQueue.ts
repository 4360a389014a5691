import { WarpfuseError } from "@warpfuse/core";
import type { Pipeline } from "@warpfuse/diffusion";
import type { Counter, Histogram } from "prom-client";
import type { Exchange } from "../Exchange.ts";
import type { Metrics } from "../Metrics.ts";
import type { Settings } from "../options.ts";
import { inClientsTerms } from "./pipelineErrors.ts";
import { expectFewPixels, type ImageCall } from "./readImageCall.ts";
import { Turns } from "./Turns.ts";

export interface PictureFile {
  readonly bytes: Uint8Array;
  /** As the protocol writes it. */
  readonly size: string;
  readonly seed: number | undefined;
}

export interface Order {
  readonly call: ImageCall;
  readonly exchange: Exchange;
  readonly asker: string | undefined;
  /** Takes each picture as it is made. */
  deliver(file: PictureFile): void;
}

/** Runs requests on a pipeline one at a time: one fills the device, and a second would only take more memory. */
export class PictureQueue {
  readonly #pipeline: Pipeline;
  readonly #settings: Settings;
  readonly #onFault: (error: unknown) => void;
  readonly #device = new Turns();
  /** A check decodes the request's pictures, which may take a hundred times the memory of their files. */
  readonly #checks = new Turns();
  readonly #pictures: Counter;
  readonly #steps: Counter;
  readonly #duration: Histogram;
  #unmade = 0;
  #running = 0;

  /** `onFault` is told of an error after which the pipeline can make nothing more. */
  constructor(pipeline: Pipeline, settings: Settings, metrics: Metrics, onFault: (error: unknown) => void) {
    this.#pipeline = pipeline;
    this.#settings = settings;
    this.#onFault = onFault;
    metrics.watchQueue(() => ({ running: this.#running, waiting: Math.max(this.#unmade - this.#running, 0) }));
    this.#pictures = metrics.counter("pictures_total", "Finished pictures");
    this.#steps = metrics.counter("denoising_steps_total", "Denoising steps, those of abandoned pictures too");
    this.#duration = metrics.seconds("reply_duration", "From a request's arrival to a picture's file", 0.1);
  }

  /** A request is checked before it waits for the device, so that a refusal comes at once. */
  async run(order: Order): Promise<void> {
    const { call, exchange, asker } = order;
    let unmade = call.n;
    const countDone = (count: number): void => {
      unmade -= count;
      this.#unmade -= count;
    };
    this.#unmade += unmade;
    try {
      const { width, height } = await this.#checks.take(asker, exchange.signal, () =>
        this.#pipeline.check(call.request),
      );
      expectFewPixels(width, height, this.#settings);
      await this.#device.take(asker, exchange.signal, () => this.#make(order, () => countDone(1)));
    } catch (error) {
      if (error instanceof WarpfuseError && ["ERR_CUDA", "ERR_DISPOSED"].includes(error.code)) this.#onFault(error);
      throw inClientsTerms(error, this.#settings);
    } finally {
      countDone(unmade);
    }
  }

  async #make({ call, exchange, deliver }: Order, onPicture: () => void): Promise<void> {
    const { request, n, format, quality } = call;
    const queued = exchange.seconds.toFixed(3);
    let pictures = 0;
    let steps = 0;
    exchange.work = {
      get figures() {
        return `pictures=${pictures} steps=${steps} queued=${queued}s`;
      },
    };
    const onStep = (): void => {
      steps++;
      this.#steps.inc();
    };
    this.#running = 1;
    try {
      for await (const picture of this.#pipeline.generateMany({ ...request, onStep, signal: exchange.signal }, n)) {
        const bytes = await picture.encode(format, { quality, metadata: this.#settings.metadata });
        exchange.account.add(bytes.length);
        exchange.signal.throwIfAborted();
        pictures++;
        this.#pictures.inc();
        this.#duration.observe(exchange.seconds);
        onPicture();
        deliver({ bytes, size: `${picture.width}x${picture.height}`, seed: picture.seed });
      }
    } finally {
      this.#running = 0;
    }
  }
}
