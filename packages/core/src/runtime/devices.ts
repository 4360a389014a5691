import { CpuBackend } from "../cpu/CpuBackend.ts";
import { CudaBackend } from "../cuda/CudaBackend.ts";
import { memoryRelief } from "../cuda/loadAddon.ts";
import { probeCuda } from "../cuda/probeCuda.ts";
import { show } from "../expectations.ts";
import { expectArguments } from "../surplusArguments.ts";
import { WarpfuseError, warn } from "../WarpfuseError.ts";
import type { Backend, DeviceInfo } from "./Backend.ts";
import { Device } from "./Device.ts";

const opened = new Map<string, Device>();
let hasWarned = false;

memoryRelief.add(() => {
  for (const { kind, runtime } of opened.values()) if (kind === "cuda") runtime.pool.relieve();
});

function open(id: string, makeBackend: () => Backend): Device {
  if (!opened.has(id)) opened.set(id, new Device(id, makeBackend(), device));
  return opened.get(id) as Device;
}

function openGpu(ordinal: number): Device {
  const { driver, gpus, problem } = probeCuda();
  const gpu = gpus.at(ordinal);
  if (driver && gpu && !gpu.problem) {
    return open(`cuda:${ordinal}`, () => new CudaBackend(driver, ordinal, gpu.info));
  }
  const reason = gpu?.problem ?? problem ?? `The GPUs are numbered 0 to ${gpus.length - 1}.`;
  throw new WarpfuseError("ERR_DEVICE", `cuda:${ordinal} cannot be used. ${reason}`);
}

/**
 * The device named `"cpu"`, `"cuda"` or `"cuda:N"`; the same object each time.
 * Without a name: `WARPFUSE_DEVICE`, else the first usable GPU, else the CPU with a warning.
 */
export function device(name: string | undefined = process.env.WARPFUSE_DEVICE || undefined): Device {
  expectArguments("device", arguments, 1);
  if (name === "cuda" && arguments.length === 2 && arguments[1] > 0)
    throw new WarpfuseError("ERR_ARGUMENT", `device: takes 1 argument; write "cuda:${arguments[1]}"`);
  if (name === "cpu") return open(name, () => new CpuBackend());
  if (name !== undefined && name !== "cuda") {
    const ordinal = typeof name === "string" ? name.match(/^cuda:(\d+)$/)?.[1] : undefined;
    if (ordinal !== undefined) return openGpu(Number(ordinal));
    throw new WarpfuseError("ERR_DEVICE", `the device must be "cpu", "cuda" or "cuda:N", but is ${show(name)}`);
  }
  const { gpus, problem } = probeCuda();
  if (name === "cuda" || !problem)
    return openGpu(
      Math.max(
        gpus.findIndex((gpu) => !gpu.problem),
        0,
      ),
    );
  if (!hasWarned)
    warn(`Running on the CPU, which suits only small models. ${problem} Set WARPFUSE_DEVICE=cpu to silence this.`);
  hasWarned = true;
  return device("cpu");
}

/** Each usable device: the GPUs, then the CPU. */
export function devices(): (DeviceInfo & { readonly id: string })[] {
  expectArguments("devices", arguments, 0);
  const gpus = probeCuda().gpus.flatMap(({ info, problem }, i) => (problem ? [] : [{ id: `cuda:${i}`, ...info }]));
  return [...gpus, { id: "cpu", ...device("cpu").info }];
}

/** The devices that this thread has asked for. */
export function openDevices(): Iterable<Device> {
  return opened.values();
}
