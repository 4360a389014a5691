// The language model's tables.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { table } from "./markdownTable.ts";
import { recorded, type Spread } from "./recordings.ts";
import { comparedServers } from "./servingTables.ts";

const MODELS = {
  bf16: "BF16",
  fp8: "FP8",
  int8: "INT8",
  int4: "INT4",
  "fp8.portable": "FP8, portable path",
  "int4.portable": "INT4, portable path",
};

const MIXTURES = { "fp8-moe": "FP8", "int4-moe": "INT4" };

function recordedOf(titles: Record<string, string>): [string, string][] {
  return Object.entries(titles).filter(([name]) => recorded.hasOfLlm(`llm-${name}`));
}

function models(titles: [string, string][]): string {
  const rows = titles.map(([name, title]) => {
    const { commit, tokenMilliseconds, firstTokenMilliseconds: first } = recorded.model(name);
    return [title, tokenMilliseconds.sampled.toFixed(1), first[1024].toFixed(0), first[8192].toFixed(0), commit];
  });
  return table(["Weights", "A token, ms", "First token of 1024, ms", "Of 8192, ms", "Commit"], rows);
}

function layers(): string {
  const { commit, layerCalls } = recorded.model("fp8");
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

function steps(): string {
  const rows = Object.entries({ engine: "A quantised copy", "engine-float-drafts": "BF16" }).flatMap(([name, head]) => {
    const { commit, steps } = recorded.engine(name);
    return Object.entries(steps).map(([requests, { milliseconds, tokens }]) => [
      ...[requests, head],
      ...[milliseconds.toFixed(1), tokens.toFixed(2), commit],
    ]);
  });
  return table(["Requests", "The drafts' `lm_head`", "A step, ms", "Tokens a step", "Commit"], rows);
}

function serving(name?: string): string {
  const { commit, rows } = recorded.server(name);
  const spread = ({ median, p99 }: Spread, digits: number): string =>
    `${median.toFixed(digits)} / ${p99.toFixed(digits)}`;
  const cells = rows.map((it) => [
    ...[`${it.requests}`, it.tokensPerSecond.toFixed(0), it.tokensPerStep.toFixed(2)],
    ...[spread(it.firstToken, 0), spread(it.betweenTokens, 1), `${(100 * it.gpuBusy).toFixed(0)}%`, commit],
  ]);
  return table(
    ["Clients", "Tokens a second", "Tokens a step", "First token, ms", "Between tokens, ms", "GPU busy", "Commit"],
    cells,
  );
}

/** Those of the 35B-A3B's tables that have a recording. */
function mixtures(): string {
  const titles = recordedOf(MIXTURES);
  const tables = [titles.length > 0 && models(titles), recorded.hasOfLlm("server-moe") && serving("server-moe")];
  return tables.filter(Boolean).join("\n\n") || "Not recorded yet.";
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
  const recording = recorded.vision();
  if (!recording) return "No run has been recorded.";
  const { commit, quantize, side, promptTokens, firstTokenMs: first, towerMs, errors } = recording;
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
  const { rows } = recorded.accuracy();
  const cells = rows.map((it) => [
    ...[it.run, it.against],
    ...[`${it.percent.toFixed(1)}%`, (it.millinats / 1000).toFixed(4), `${it.sameTop} of ${it.tokens}`, it.commit],
  ]);
  return table(["Run", "Against", "Error", "KL", "Same top token", "Commit"], cells);
}

/** From a program of its own, because it imports the built packages, and this file must load before they are built. */
function memory(): string {
  return execFileSync(process.execPath, [join(import.meta.dirname, "printMemoryTable.ts")], {
    encoding: "utf8",
  }).trim();
}

export function modelTables(): Record<string, string> {
  return {
    models: models(recordedOf(MODELS)),
    mixtures: mixtures(),
    layers: layers(),
    steps: steps(),
    compared: comparedServers(),
    serving: serving(),
    schemas: schemas(),
    pictures: pictures(),
    accuracy: accuracy(),
    memory: memory(),
  };
}
