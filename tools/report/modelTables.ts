// The language model's tables.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { table } from "./markdownTable.ts";
import { recorded } from "./recordings.ts";
import { comparedServers } from "./servingTables.ts";

/** By the recordings' names. */
const MODELS = {
  bf16: "27B in BF16",
  fp8: "27B in FP8",
  int8: "27B in INT8",
  int4: "27B in INT4",
  "fp8.portable": "27B in FP8, portable path",
  "int4.portable": "27B in INT4, portable path",
  "fp8-moe": "35B-A3B in FP8",
  "int4-moe": "35B-A3B in INT4",
};

function models(): string {
  const rows = Object.entries(MODELS).flatMap(([name, title]) => {
    const recording = recorded.model(name);
    if (!recording) return [];
    const { commit, tokenMilliseconds, firstTokenMilliseconds: first } = recording;
    return [[title, tokenMilliseconds.sampled.toFixed(1), first[1024].toFixed(0), first[8192].toFixed(0), commit]];
  });
  return table(["Qwen3.5", "A token, ms", "First token of 1024, ms", "Of 8192, ms", "Commit"], rows);
}

function layers(): string {
  const { commit, layerCalls } = recorded.layerCalls();
  const tables = Object.entries(layerCalls)
    .filter(([kind]) => kind !== "rest")
    .map(([kind, calls]) =>
      table(
        [`\`${kind}\`, at commit ${commit}`, "µs"],
        calls.map(({ call, microseconds }) => [call, microseconds.toFixed(1)]),
      ),
    );
  return tables.join("\n\n");
}

function soak(): string {
  const { commit, device, seconds, layers, totals, mebibytes, left } = recorded.soak();
  const rows = [
    ["The JavaScript heap", mebibytes.heap],
    ["The process", mebibytes.resident],
    ["The GPU", mebibytes.gpu],
  ] as const;
  const traffic = `${totals.replies} replies and ${totals.aborts} aborts in ${seconds} s, on ${layers} layers`;
  return [
    `${device}, commit ${commit}: ${traffic}. The disposed model left ${left} MiB on the GPU.`,
    table(
      ["Memory, MiB", "After a fifth of the time", "At the end"],
      rows.map(([name, samples]) => [
        name,
        ...[samples.length / 5, samples.length].map((it) => samples[it - 1].toFixed(0)),
      ]),
    ),
  ].join("\n\n");
}

function schemas(): string {
  const { commit, runs } = recorded.schemas();
  const cells = [false, true].map((hasSchema) => {
    const rows = runs.flatMap((it) => (it.schema === hasSchema ? it.rows : []));
    const mean = (name: keyof (typeof rows)[number]): number =>
      rows.reduce((sum, it) => sum + it[name], 0) / rows.length;
    return [
      hasSchema ? "With" : "Without",
      mean("stepsPerSecond").toFixed(1),
      mean("tokensPerStep").toFixed(2),
      commit,
    ];
  });
  return table(["Schemas", "Steps a second", "Tokens a step", "Commit"], cells);
}

function pictures(): string {
  const { commit, quantize, side, promptTokens, firstTokenMs: first, towerMs, errors } = recorded.vision();
  const times = [
    [`A JPEG of ${side} x ${side}, and a question`, first.jpeg],
    ["The same as a PNG", first.png],
    ["Of that, the tower", towerMs],
    [`As much text: ${promptTokens} tokens`, first.text],
    ["The next turn about the picture", first.laterTurn],
  ] as const;
  const percents = Object.entries(errors).map(([name, { ours, transformersInBf16 }]) => [
    `The ${name} picture`,
    ...[ours, transformersInBf16].map((it) => `${(100 * it).toFixed(1)}%`),
  ]);
  return [
    table(
      [`In ${quantize.toUpperCase()}, at commit ${commit}`, "First token, ms"],
      times.map(([name, ms]) => [name, ms.toFixed(0)]),
    ),
    table(["The tower's error", "Warpfuse", "transformers in BF16"], percents),
  ].join("\n\n");
}

function accuracy(): string {
  const { device, rows } = recorded.accuracy();
  const portable = recorded.portableAccuracy().rows;
  const runsOf = (list: typeof rows): string => list.map((it) => it.run).join();
  if (runsOf(portable) !== runsOf(rows)) throw new Error("The two accuracy recordings have other rows.");
  const nats = (row: (typeof rows)[number]): string => (row.millinats / 1000).toFixed(4);
  const heading = ["Run", "Against", "Error", "KL", "KL, portable", "Same top token"];
  const cells = rows.map((it, i) => [
    it.run,
    it.against,
    `${it.percent.toFixed(1)}%`,
    nats(it),
    nats(portable[i]),
    `${it.sameTop} of ${it.tokens}`,
  ]);
  const commits = [...new Set([...rows, ...portable].map((it) => it.commit))].join(", ");
  return `${table(heading, cells)}\n\n${device}; commit ${commits}.`;
}

/** From a program of its own, because it imports the built packages, and this file must load before they are built. */
function memory(): string {
  return execFileSync(process.execPath, [join(import.meta.dirname, "printMemoryTable.ts")], {
    encoding: "utf8",
  }).trim();
}

export function modelTables(): Record<string, string> {
  return {
    models: models(),
    layers: layers(),
    compared: comparedServers(),
    soak: soak(),
    schemas: schemas(),
    pictures: pictures(),
    accuracy: accuracy(),
    memory: memory(),
  };
}
