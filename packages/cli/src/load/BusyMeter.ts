import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { beforeEnding } from "../interruption.ts";

/** Samples the share of the time in which this machine's GPUs run a kernel, as the driver's nvidia-smi reports it. */
export class BusyMeter implements Disposable {
  readonly #child = spawn(
    "nvidia-smi",
    ["--query-gpu=index,utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"],
    { stdio: ["ignore", "pipe", "ignore"] },
  );
  readonly #handling = beforeEnding(() => this.#child.kill());
  readonly #samples = new Map<number, number[]>();

  constructor() {
    // Without the program there are no samples.
    this.#child.on("error", () => {});
    createInterface(this.#child.stdout).on("line", (line) => {
      const [gpu, percent] = line.split(",").map(Number);
      if (percent >= 0) this.#samples.set(gpu, [...(this.#samples.get(gpu) ?? []), percent / 100]);
    });
  }

  /** The busiest GPU's mean since the last call. */
  take(): number | undefined {
    const means = [...this.#samples.values()].map((all) => all.reduce((sum, it) => sum + it) / all.length);
    this.#samples.clear();
    return means.length > 0 ? Math.max(...means) : undefined;
  }

  [Symbol.dispose](): void {
    this.#handling[Symbol.dispose]();
  }
}
