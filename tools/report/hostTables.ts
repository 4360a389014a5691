// What runs on the processor alone.
import { table } from "./markdownTable.ts";
import { type HostRecording, recorded } from "./recordings.ts";

const conditionsOf = ({ device, node, commit }: HostRecording): string => `${device}; Node ${node}; commit ${commit}.`;

function cpu(): string {
  const results = recorded.cpu();
  const rows = results.rows.map((it) => [`${it.promptTokens}`, it.prefill.cpu.toFixed(0), it.decoding.cpu.toFixed(0)]);
  return [
    table(["Prompt's tokens", "Prefill, tokens a second", "Decoding, tokens a second"], rows),
    `${results.weights}, ${results.quantize ?? "as stored"}; ${conditionsOf(results)}`,
  ].join("\n\n");
}

function grammar(): string {
  const results = recorded.grammar();
  const compiling = Object.entries(results.compiling).map(([name, ms]) => [name, ms.toFixed(0)]);
  const steps = Object.entries(results.steps).map(([name, { warm, early, worst }]) => [
    name,
    ...[warm, early, worst].map((it) => it.toFixed(1)),
  ]);
  return [
    table(["Compiling", "ms"], compiling),
    table(["A step with", "Once warm, ms", "In the first 50 full steps", "At worst"], steps),
    `${results.tokens} ${results.weights} tokens; ${conditionsOf(results)}`,
  ].join("\n\n");
}

export function hostTables(): Record<string, string> {
  return { cpu: cpu(), grammar: grammar() };
}
