import { type Command, InvalidArgumentError, Option } from "commander";
import { UsageError } from "./installedKernels.ts";
import { collect, DEVICE, integerFrom, MODEL, withLoadFlags, withPipelineFlags } from "./modelFlags.ts";

const HEADINGS = { language: "For language models:", image: "For image models:" };

function namedLora(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, path] = text.match(/^([^=]+)=(.+)$/s) ?? [];
  if (!name)
    throw new InvalidArgumentError("It must be a name for clients and a file, such as sketch=pencil.safetensors.");
  if (earlier.some(([it]) => it === name)) throw new InvalidArgumentError("Another LoRA has that name.");
  return [...earlier, [name, path]];
}

export function withServeFlags(command: Command): Command {
  command
    .argument(...MODEL)
    .option("--host <address>", "where to listen; 127.0.0.1 by default")
    .option("--port <n>", "8000 by default; 0 for any that is free", integerFrom(0))
    .addOption(
      new Option("--api-key <keys>", "what clients must send; may be repeated, or hold several between spaces")
        .env("WARPFUSE_API_KEY")
        .argParser((keys, earlier: string[] = []) => [...earlier, ...keys.trim().split(/\s+/)]),
    )
    .option(
      "--allow-origin <origin>",
      "a web page that may call it, such as https://chat.example; may be repeated",
      collect,
    )
    .option("--name <id>", "the model's id in the protocol; by default as it is given here")
    .option("--max-waiting <n>", "the most replies that wait for their turn; 256 by default", integerFrom(0))
    .option("--max-body-bytes <n>", "the largest request; 8 MiB by default, 32 for an image model", integerFrom(1))
    .option(
      "--max-held-bytes <n>",
      "the memory for all bodies and answers under way; 256 MiB by default",
      integerFrom(1),
    )
    .option(...DEVICE);
  withLoadFlags(command.optionsGroup(HEADINGS.language))
    .option("--max-requests <n>", "the most replies that run at once; up to 64 by default", integerFrom(1))
    .option(
      "--allow-picture-host <host>",
      "a host from which to fetch the pictures that messages link to; may be repeated",
      collect,
    )
    .option(
      "--max-stored-bytes <n>",
      "the memory for responses that clients refer back to; 256 MiB by default",
      integerFrom(0),
    )
    .option("--cache-bytes <n>", "the memory for keys, values and states; by default what is free", integerFrom(1))
    .option("--no-prefix-cache", "compute every prompt anew")
    .option("--id-file <path>", "for ranks on several machines: a path in a folder that they share");
  withPipelineFlags(command.optionsGroup(HEADINGS.image))
    .option("--lora <name=file>", "a LoRA that clients may ask for by that name; may be repeated", namedLora)
    .option("--max-pixels <n>", "the largest picture to make; 4194304, or 2048 x 2048, by default", integerFrom(1))
    .option("--max-steps <n>", "the most steps that a client may ask for; 100 by default", integerFrom(1))
    .option("--no-metadata", "leave the prompt, seed, model and settings out of the pictures' files");
  // It is among a language model's flags, but both kinds take it.
  command.options.find((it) => it.long === "--quantize")?.helpGroup("Options:");
  return command;
}

/** Refuses a flag that only the other kind of model would obey. */
export function expectFlagsFor(kind: keyof typeof HEADINGS, command: Command): void {
  const other = kind === "image" ? "language" : "image";
  const given = command.options.filter((it) => command.getOptionValueSource(it.attributeName()) === "cli");
  const stray = given.find((it) => it.helpGroupHeading === HEADINGS[other]);
  if (stray) throw new UsageError(`${stray.long} is for ${other} models, and this is not one`);
}
