import { createHash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { listTensors } from "@warpfuse/core";
import { cacheFolder } from "@warpfuse/core/kit";
import type { Pipeline } from "@warpfuse/diffusion";
import type { LanguageModel } from "@warpfuse/llm";
import type { Communicator } from "@warpfuse/nccl";
import type { ServeOptions } from "@warpfuse/server";
import type { Command } from "commander";
import { expectInstalled, UsageError } from "../installedKernels.ts";
import { catchInterrupt } from "../interruption.ts";
import type { LoadFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { openPipeline, type PipelineFlags } from "../openPipeline.ts";
import { expectFlagsFor } from "../serveFlags.ts";

export interface ServeFlags extends LoadFlags, PipelineFlags {
  readonly name?: string;
  readonly host?: string;
  readonly port?: number;
  readonly apiKey?: string[];
  readonly allowOrigin?: string[];
  readonly allowPictureHost?: string[];
  readonly maxBodyBytes?: number;
  readonly maxHeldBytes?: number;
  readonly maxStoredBytes?: number;
  readonly maxWaiting?: number;
  readonly maxRequests?: number;
  readonly cacheBytes?: number;
  readonly prefixCache: boolean;
  readonly idFile?: string;
  readonly lora?: readonly [name: string, path: string][];
  readonly maxPixels?: number;
  readonly maxSteps?: number;
  readonly metadata: boolean;
}

const STOPPING = ["SIGINT", "SIGTERM"] as const;

/** What tells one job of torchrun, Open MPI or Slurm from another. */
const JOB = ["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"];

/** Lines for a reader that has stalled pile up in memory. Past this, they are left out. */
const MOST_UNREAD_LOG_BYTES = 2 ** 20;

function log(line: string): void {
  if (process.stderr.writableLength < MOST_UNREAD_LOG_BYTES) console.error(line);
}

function optionsOf(model: string, flags: ServeFlags): ServeOptions {
  const { name = model, host, port, apiKey, allowOrigin: allowOrigins, allowPictureHost: allowPictureHosts } = flags;
  const { maxBodyBytes, maxHeldBytes, maxStoredBytes, maxWaiting, lora, maxPixels, maxSteps } = flags;
  return {
    name,
    host,
    port,
    apiKey,
    allowOrigins,
    allowPictureHosts,
    maxBodyBytes,
    maxHeldBytes,
    maxStoredBytes,
    maxWaiting,
    loras: lora && Object.fromEntries(lora),
    maxPixels,
    maxSteps,
    metadata: flags.metadata ? undefined : false,
    log,
  };
}

function usualIdFile(): string {
  const job = createHash("sha256").update(JSON.stringify(JOB.map((it) => process.env[it])));
  mkdirSync(cacheFolder(), { recursive: true });
  return join(cacheFolder(), `nccl-${job.digest("hex").slice(0, 16)}`);
}

/** Nothing, unless a launcher started several ranks. */
async function joinRanks({ idFile, device }: ServeFlags): Promise<Communicator | undefined> {
  const { WORLD_SIZE, OMPI_COMM_WORLD_SIZE, SLURM_STEP_NUM_TASKS } = process.env;
  if (!(Number(WORLD_SIZE ?? OMPI_COMM_WORLD_SIZE ?? SLURM_STEP_NUM_TASKS) > 1)) {
    if (idFile !== undefined) throw new UsageError("--id-file is for several ranks, under torchrun, mpirun or srun");
    return undefined;
  }
  if (device !== undefined) throw new UsageError("each rank takes its own GPU, so leave out --device");
  expectInstalled("several ranks", "nccl");
  const { communicator } = await import("@warpfuse/nccl");
  return communicator({ idFile: idFile ?? usualIdFile() });
}

/** Loads whichever kind of model `name` holds. */
async function open(
  name: string,
  flags: ServeFlags,
  command: Command,
  communicator?: Communicator,
): Promise<LanguageModel | Pipeline> {
  expectInstalled("models", "hub");
  const { isPipelineFolder } = await import("@warpfuse/hub");
  const kind = (await isPipelineFolder(name)) ? "image" : "language";
  expectFlagsFor(kind, command);
  const { maxRequests, cacheBytes, prefixCache, lora = [] } = flags;
  if (kind === "language") return openModel(name, flags, { maxRequests, cacheBytes, prefixCache, communicator });
  if (communicator) throw new UsageError("an image model runs on one GPU; start a server for each, without a launcher");
  // So that a slip shows before the long load.
  for (const [, path] of lora) await listTensors(path);
  return openPipeline(name, flags);
}

export async function serve(name: string, flags: ServeFlags, command: Command): Promise<void> {
  expectInstalled("servers", "server");
  await using communicator = await joinRanks(flags);
  let model: LanguageModel | Pipeline | undefined;
  async function load(): Promise<LanguageModel | Pipeline> {
    model = await open(name, flags, command, communicator);
    return model;
  }
  const stopping = new AbortController();
  try {
    if (communicator?.rank) {
      const follower = (await load()) as LanguageModel;
      // A launcher passes its signal to every rank, and this one must last until rank 0 has drained.
      using _ = catchInterrupt(stopping, STOPPING);
      return await follower.follow();
    }
    const server = await (await import("@warpfuse/server")).serve(load, optionsOf(name, flags));
    using _ = catchInterrupt(stopping, STOPPING);
    stopping.signal.addEventListener("abort", () => {
      console.error("Finishing the replies that are under way. Another signal ends them.");
      void server.close();
    });
    // Other commands end when the reader of their output does. A server's work is elsewhere.
    process.stdout.removeAllListeners("error").on("error", () => {});
    console.log(server.url);
    await server.closed;
  } finally {
    model?.dispose();
  }
}
