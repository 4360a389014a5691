import { WarpfuseError } from "@warpfuse/core";
import { type Command, InvalidArgumentError } from "commander";
import { UsageError } from "../installedKernels.ts";
import { integerFrom, type LoadFlags, withLoadFlags } from "../modelFlags.ts";
import { printable, printJson, printTable, progress } from "../output.ts";
import { BusyMeter } from "./BusyMeter.ts";
import { measureLoad, modelOf } from "./measureLoad.ts";
import { firstKey, startServer } from "./startServer.ts";

export interface BenchModelFlags extends LoadFlags {
  readonly requests?: number[];
  readonly rounds?: number;
  readonly input?: number;
  readonly output?: number;
  readonly schema?: boolean;
  readonly json?: boolean;
}

const MOST_REQUESTS = 1024;

function counts(text: string, earlier: number[] = []): number[] {
  const all = [...earlier, ...text.split(",").map(integerFrom(1))];
  if (all.every((it) => it <= MOST_REQUESTS)) return all;
  throw new InvalidArgumentError(`Each must be at most ${MOST_REQUESTS}.`);
}

export function withBenchModelFlags(command: Command): Command {
  return withLoadFlags(command)
    .option("--requests <n,n...>", "for a model: how many requests run at once; 1,2,4,8,16,32,64 by default", counts)
    .option("--rounds <n>", "how often each of those is sent; once by default", integerFrom(1))
    .option("--input <n>", "the tokens of a prompt; 256 by default", integerFrom(1))
    .option("--output <n>", "the tokens of a reply; 1024 by default", integerFrom(2))
    .option("--schema", "hold each client's replies to a JSON schema of its own");
}

const isUrl = (text: string): boolean => /^https?:\/\//.test(text);

export async function benchModel(what: string, flags: BenchModelFlags): Promise<void> {
  const {
    requests = [1, 2, 4, 8, 16, 32, 64],
    rounds = 1,
    input = 256,
    output = 1024,
    schema = false,
    quantize,
    kvCache,
    state,
    drafts,
    maxContext,
    device,
  } = flags;
  const given = Object.entries({
    quantize,
    "kv-cache": kvCache,
    state,
    drafts,
    "max-context": maxContext,
    [flags.vision ? "vision" : "no-vision"]: flags.vision,
    "max-pictures": flags.maxPictures,
    "max-picture-tokens": flags.maxPictureTokens,
    device,
  }).filter(([, it]) => it !== undefined);
  if (isUrl(what) && given.length > 0) throw new UsageError(`--${given[0][0]} is for a model that bench loads itself`);
  using own = isUrl(what)
    ? undefined
    : await startServer(
        what,
        given.map(([name, it]) => (typeof it === "boolean" ? `--${name}` : `--${name}=${it}`)),
      );
  const target = own ?? { url: what.replace(/(\/v1)?\/?$/, ""), apiKey: firstKey() };
  const model = await modelOf(target);
  using meter = /^https?:\/\/(localhost|127\.0\.0\.1|\[::1\])[:/]/.test(`${target.url}/`) ? new BusyMeter() : undefined;
  const {
    failures: [refusal],
  } = await measureLoad(target, model, { requests: 1, rounds: 1, input, output: Math.min(output, 128), schema });
  if (refusal) throw new WarpfuseError("ERR_ARGUMENT", refusal);

  const rows = [];
  for (const count of requests) {
    using _ = progress(`${count} at once`);
    meter?.take();
    rows.push({
      ...(await measureLoad(target, model, { requests: count, rounds, input, output, schema })),
      gpuBusy: meter?.take(),
    });
  }
  if (flags.json) printJson({ model, input, output, rounds, schema, rows });
  else {
    console.log(
      `${printable(model)}, ${input} tokens in and ${output} out${schema ? ", with schemas" : ""}. Times are medians / 99th percentiles.\n`,
    );
    const headings = [
      "At once",
      "Tokens/s",
      "Steps/s",
      "Tokens a step",
      "First token, ms",
      "Between tokens, ms",
      "GPU busy",
      "Failed",
    ];
    const cells = rows.map((it) => [
      ...[`${it.requests}`, it.tokensPerSecond.toFixed(0), it.stepsPerSecond.toFixed(1), it.tokensPerStep.toFixed(2)],
      ...[it.firstToken, it.betweenTokens].map(({ median, p99 }) => `${median.toFixed(1)} / ${p99.toFixed(1)}`),
      ...[it.gpuBusy === undefined ? "" : `${(100 * it.gpuBusy).toFixed(1)}%`, `${it.failures.length}`],
    ]);
    printTable(headings, cells);
  }
  const failures = rows.flatMap((it) => it.failures);
  if (failures.length > 0)
    throw new WarpfuseError("ERR_ARGUMENT", `${failures.length} requests failed; the first: ${failures[0]}`);
}
