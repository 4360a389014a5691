import { Device, device as deviceNamed, devices, WarpfuseError } from "@warpfuse/core";
import { attributed, expectArguments, expectKeys, unexpected } from "@warpfuse/core/kit";
import { ID_BYTES, nccl, uniqueId } from "./binding.ts";
import { Communicator } from "./Communicator.ts";
import { Connection } from "./Connection.ts";
import { publishId, receiveId } from "./idFile.ts";
import { placeOf } from "./launcher.ts";

export { uniqueId } from "./binding.ts";
export { type CollectiveOptions, Communicator, type ReduceOptions } from "./Communicator.ts";

export interface CommunicatorOptions {
  /** From one rank's `uniqueId()`. */
  readonly id?: Uint8Array;
  /** In place of `id`: a path that every rank can read and write beside, and that no other running job uses. */
  readonly idFile?: string;
  /** Default, with `size`: from torchrun's, Open MPI's or Slurm's variables. */
  readonly rank?: number;
  readonly size?: number;
  /** Default: the GPU numbered by the rank on this machine. */
  readonly device?: Device;
  /** How long joining, or any later wait, may take. Default: 300. */
  readonly timeoutSeconds?: number;
}

function expectId(id: unknown): Uint8Array {
  if (id instanceof Uint8Array && id.length === ID_BYTES) return id;
  throw unexpected("id", `the ${ID_BYTES} bytes of uniqueId()`, id);
}

async function join(options: CommunicatorOptions): Promise<Communicator> {
  expectKeys("options", options as unknown, ["id", "idFile", "rank", "size", "device", "timeoutSeconds"]);
  const { id, idFile, timeoutSeconds = 300 } = options;
  if ((id === undefined) === (idFile === undefined))
    throw new WarpfuseError("ERR_ARGUMENT", "give either id or idFile");
  if (idFile === undefined) expectId(id);
  else if (typeof idFile !== "string") throw unexpected("idFile", "a path", idFile);
  if (!(typeof timeoutSeconds === "number" && timeoutSeconds > 0))
    throw unexpected("timeoutSeconds", "positive", timeoutSeconds);
  const place = placeOf(options);
  const { device = deviceNamed(`cuda:${place.localRank % Math.max(devices().length - 1, 1)}`) } = options;
  if (!(device instanceof Device) || device.kind !== "cuda")
    throw new WarpfuseError("ERR_DEVICE", "device must be a GPU");

  const limit = 1000 * timeoutSeconds;
  const agreed =
    id ??
    (place.rank === 0
      ? uniqueId()
      : expectId(await receiveId(idFile as string, place.rank, performance.now() + limit)));
  const connection = new Connection(nccl(), device, agreed, place, limit);
  const joining = connection.established();
  try {
    if (idFile !== undefined && place.rank === 0) await publishId(idFile, agreed, place.size, joining);
    await joining;
  } catch (error) {
    connection.close();
    throw error;
  }
  return new Communicator(connection, device, place);
}

/** Joins a group of ranks. NCCL connects them on threads of its own, so the event loop stays free. */
export async function communicator(options: CommunicatorOptions): Promise<Communicator> {
  expectArguments("communicator", arguments, 1);
  return join(options).catch((error) => Promise.reject(attributed("communicator", error)));
}
