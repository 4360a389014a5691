import { device as deviceNamed } from "@warpfuse/core";
import { probeCuda } from "@warpfuse/core/kit";
import { installedKernels } from "../installedKernels.ts";
import { type Measurement, measure, reportFaults } from "../measure.ts";
import { printJson, printTable, showProblem, showRate, showTime } from "../output.ts";

export async function demo(flags: { device?: string; json?: boolean }): Promise<void> {
  const asked = flags.device ?? (process.env.WARPFUSE_DEVICE || undefined);
  const noGpu = asked === undefined ? probeCuda().problem : undefined;
  const device = deviceNamed(noGpu ? "cpu" : asked);
  const rows: (Measurement & { model: string })[] = [];
  for (const workload of (await installedKernels()).flatMap((kernel) => kernel.workloads)) {
    if (!workload.demo) continue;
    rows.push({
      model: workload.demo.model,
      ...(await measure(device, workload, workload.demo[device.kind], { variants: [{}] })),
    });
  }

  const whyCpu = device.kind === "cpu" ? (noGpu ?? "The CPU was asked for.") : undefined;
  if (flags.json) {
    printJson({ device: device.info.name, whyCpu, rows });
  } else {
    console.log(whyCpu ? `Small sizes on the CPU. ${whyCpu}\n` : `${device.info.name}\n`);
    const verdict = ({ fault }: Measurement): string => (fault ? "WRONG" : whyCpu ? "ran" : "matches the reference");
    printTable(
      ["Operation", "Model", "Size", "Time", "Rate", "Check"],
      rows.map((row) => [
        row.op,
        row.model,
        showProblem(row.shape),
        showTime(row.microseconds),
        showRate(row),
        verdict(row),
      ]),
    );
  }
  reportFaults(rows);
}
