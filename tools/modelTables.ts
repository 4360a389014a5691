// The tables of docs/language-models.md, from what the programs in tools/gpu recorded.
import { table } from "./markdownTable.ts";
import { readJson } from "./shell.ts";

interface Recording {
  readonly commit: string;
}

interface ModelResults extends Recording {
  readonly tokenMilliseconds: { readonly sampled: number };
  readonly firstTokenMilliseconds: Readonly<Record<string, number>>;
  readonly layerCalls: Readonly<Record<string, readonly { call: string; microseconds: number }[]>>;
}

interface EngineResults extends Recording {
  readonly steps: Readonly<Record<string, { readonly milliseconds: number; readonly tokens: number }>>;
}

type Spread = { readonly median: number; readonly p99: number };

interface ServerResults extends Recording {
  readonly rows: readonly (Record<"requests" | "tokensPerSecond" | "tokensPerStep" | "gpuBusy", number> &
    Record<"firstToken" | "betweenTokens", Spread>)[];
}

const recorded = <T>(name: string): T => readJson<T>(`packages/llm/bench/${name}.json`);

function models(): string {
  const rows = ["BF16", "FP8", "INT8"].map((format) => {
    const {
      commit,
      tokenMilliseconds,
      firstTokenMilliseconds: first,
    } = recorded<ModelResults>(`llm-${format.toLowerCase()}`);
    return [format, tokenMilliseconds.sampled.toFixed(1), first[1024].toFixed(0), first[8192].toFixed(0), commit];
  });
  return table(["Weights", "A token, ms", "First token of 1024, ms", "Of 8192, ms", "Commit"], rows);
}

function layers(): string {
  const kinds = Object.entries(recorded<ModelResults>("llm-fp8").layerCalls).filter(([kind]) => kind !== "rest");
  const rows = kinds.map(([kind, calls]) => [
    `\`${kind}\``,
    calls.map(({ call, microseconds }) => `${call}: ${microseconds.toFixed(1)}`).join("<br>"),
  ]);
  return table(["Layer", "Calls"], rows);
}

function steps(): string {
  const [own, inFloat] = ["engine", "engine-float-drafts"].map(recorded<EngineResults>);
  const rows = Object.entries(own.steps).map(([requests, { milliseconds, tokens }]) => {
    const other = inFloat.steps[requests];
    return [
      requests,
      milliseconds.toFixed(1),
      tokens.toFixed(2),
      `${other.milliseconds.toFixed(1)} ms, ${other.tokens.toFixed(2)} tokens`,
      own.commit,
    ];
  });
  return table(["Requests", "A step, ms", "Tokens a step", "With drafts from BF16", "Commit"], rows);
}

function serving(): string {
  const { commit, rows } = recorded<ServerResults>("server");
  const spread = ({ median, p99 }: Spread, digits: number): string =>
    `${median.toFixed(digits)} / ${p99.toFixed(digits)}`;
  const cells = rows.map((it) => [
    ...[`${it.requests}`, it.tokensPerSecond.toFixed(0), it.tokensPerStep.toFixed(2)],
    ...[spread(it.firstToken, 0), spread(it.betweenTokens, 1), `${(100 * it.gpuBusy).toFixed(1)}%`, commit],
  ]);
  return table(
    ["At once", "Tokens a second", "Tokens a step", "First token, ms", "Between tokens, ms", "GPU busy", "Commit"],
    cells,
  );
}

export function modelTables(): Record<string, string> {
  return { models: models(), layers: layers(), steps: steps(), serving: serving() };
}
