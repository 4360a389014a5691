import { fileURLToPath } from "node:url";
import { WarpfuseError } from "@warpfuse/core";
import { Command, CommanderError, Option } from "commander";
import { bench } from "./commands/bench.ts";
import { chat } from "./commands/chat.ts";
import { demo } from "./commands/demo.ts";
import { doctor } from "./commands/doctor.ts";
import { generate } from "./commands/generate.ts";
import { image } from "./commands/image.ts";
import { inspect } from "./commands/inspect.ts";
import { quantize } from "./commands/quantize.ts";
import { run } from "./commands/run.ts";
import { serve } from "./commands/serve.ts";
import { tune } from "./commands/tune.ts";
import { readJson, UsageError } from "./installedKernels.ts";
import { withBenchModelFlags } from "./load/benchModel.ts";
import { collect, DEVICE, withImageFlags, withModelFlags } from "./modelFlags.ts";
import { printable } from "./output.ts";
import { refuseRepeatedFlags } from "./refuseRepeatedFlags.ts";
import { withServeFlags } from "./serveFlags.ts";

const JSON_FLAG = ["--json", "print JSON instead of a table"] as const;

function defineCommands(): Command {
  const { version } = readJson<{ version: string }>(fileURLToPath(new URL("../package.json", import.meta.url)));
  const program = new Command("warpfuse")
    .description("Fused CUDA kernels for TypeScript")
    .version(version)
    .exitOverride();

  withModelFlags(program.command("generate"))
    .description("answer one prompt with a language model")
    .argument("<text>", "the user's message")
    .option("--image <file>", "a picture that the message shows; may be repeated", collect)
    .option("--raw", "continue the text as it is, with no chat template")
    .option(...DEVICE)
    .option("--json", "print the reply as JSON")
    .action(generate);
  withModelFlags(program.command("chat"))
    .description("talk with a language model: each line of stdin, or each paste, is a message")
    .option(...DEVICE)
    .action(chat);
  withServeFlags(program.command("serve"))
    .description("serve a language or image model by OpenAI's and Anthropic's protocols")
    .action(serve);
  withImageFlags(program.command("image"))
    .description("make or edit a picture")
    .option(...DEVICE)
    .action(image);
  program
    .command("demo")
    .description("run every installed kernel on the default device: checked and timed")
    .option(...DEVICE)
    .option(...JSON_FLAG)
    .action(demo);
  program
    .command("run")
    .description("run one operation on tensors from files")
    .argument("<op>", "such as geluCat")
    .argument("<files...>", "files whose tensors have the inputs' names, name=file.npy or name=file.safetensors:key")
    .requiredOption("-o, --output <file>", "safetensors file for the results, and any state that was updated")
    .option("--options <json>", "the operation's options", "{}")
    .option(...DEVICE)
    .action(run);
  withBenchModelFlags(program.command("bench"))
    .description("check and time the kernels' benchmark shapes on a GPU, or put load on a language model")
    .argument("[what]", "one operation or package; or a model, or a server's URL")
    .option("--against <file>", "flag every shape that is slower than in this earlier --json output")
    .option(...DEVICE)
    .option(...JSON_FLAG)
    .action(bench);
  program
    .command("tune")
    .description("find the fastest configs for the benchmark shapes on this GPU, and keep them")
    .argument("[op]", "one operation or package")
    .option("--force", "measure again what is already tuned")
    .option(...DEVICE)
    .option(...JSON_FLAG)
    .action(tune);
  program
    .command("quantize")
    .description("convert a checkpoint's linear layers to INT8, FP8 or INT4")
    .argument("<file>", "safetensors, a shard index or a model's folder")
    .requiredOption(
      "-o, --output <path>",
      "safetensors file to write; in FP8 and INT4, a new folder for a model's folder",
    )
    .addOption(new Option("--format <name>", "the weights' format; int8 by default").choices(["int8", "fp8", "int4"]))
    .addOption(new Option("--group <n>", "with INT4, the columns that share a scale").choices(["32", "64", "128"]))
    .option("--rotate <group>", "with INT8, apply ConvRot to runs of this many columns, usually 256")
    .option("--include <pattern>", "a regular expression for the layers to convert; may be repeated", collect)
    .option("--exclude <pattern>", "one for the layers to leave as they are; may be repeated", collect)
    .option(...DEVICE)
    .option(...JSON_FLAG)
    .action(quantize);
  program
    .command("inspect")
    .description("list a file's tensors without loading them")
    .argument("<file>", "safetensors, npy, a shard index or a model's folder")
    .option(...JSON_FLAG)
    .action(inspect);
  program
    .command("doctor")
    .description("show the driver, the GPUs and what was built, and what to do if they cannot be used")
    .option(...JSON_FLAG)
    .action(doctor);

  for (const command of program.commands) refuseRepeatedFlags(command);
  return program;
}

/** Runs the command that `args` name. A failure is printed, and sets `process.exitCode`. */
export async function runCommand(args: readonly string[]): Promise<void> {
  try {
    await defineCommands().parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
    } else if (error instanceof WarpfuseError || error instanceof UsageError) {
      console.error(`warpfuse: ${printable(error.message)}`);
      process.exitCode = error instanceof UsageError ? 2 : 1;
    } else {
      throw error;
    }
  }
}
