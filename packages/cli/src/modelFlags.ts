import type { LoraChoice } from "@warpfuse/diffusion";
import { type Command, InvalidArgumentError, Option } from "commander";
import { loraChoice } from "./loraChoice.ts";

/** The flags of every command that loads a model. */
export interface LoadFlags {
  readonly quantize?: string;
  readonly kvCache?: "bfloat16" | "fp8";
  readonly state?: "float32" | "bfloat16";
  readonly drafts?: number;
  readonly maxContext?: number;
  readonly vision?: boolean;
  readonly maxPictures?: number;
  readonly maxPictureTokens?: number;
  readonly device?: string;
  readonly chatTemplate?: string;
  readonly chatTemplateKwargs?: string;
}

/** The flags that `generate` and `chat` share. */
export interface ModelFlags extends LoadFlags {
  readonly system?: string;
  readonly thinking?: boolean;
  readonly maxTokens?: number;
  readonly temperature?: number;
  readonly topK?: number;
  readonly topP?: number;
  readonly seed?: number;
}

/** Numbers are checked here, so that a slip shows before the long load. */
function numberFlag(expected: string, accepts: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (text.trim() !== "" && Number.isFinite(Number(text)) && accepts(Number(text))) return Number(text);
    throw new InvalidArgumentError(`It must be ${expected}.`);
  };
}

export const integerFrom = (least: number) =>
  numberFlag(`an integer of at least ${least}`, (value) => Number.isSafeInteger(value) && value >= least);
const nonNegative = numberFlag("a number of at least 0", (value) => value >= 0);
const share = numberFlag("above 0 and at most 1", (value) => value > 0 && value <= 1);

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const DEVICE = ["--device <name>", "cpu, cuda or cuda:N"] as const;
export const MODEL = ["<model>", "a Hugging Face folder, or a Hub id such as Qwen/Qwen3-0.6B"] as const;

export function withLoadFlags(command: Command): Command {
  return command
    .option("--quantize <format>", "quantise the weights on load: int8, fp8 or int4")
    .addOption(new Option("--kv-cache <format>", "fp8 halves the keys and values").choices(["bfloat16", "fp8"]))
    .addOption(new Option("--state <format>", "bfloat16 halves the recurrent states").choices(["float32", "bfloat16"]))
    .option("--drafts <n>", "fixes the draft tokens a step, which are otherwise chosen as it runs", integerFrom(0))
    .option("--max-context <n>", "the most tokens of a prompt and its reply together", integerFrom(1))
    .option("--vision", "refuse a model that cannot see pictures")
    .option("--no-vision", "leave the vision tower unloaded")
    .option("--max-pictures <n>", "the most pictures in a conversation; 100 by default", integerFrom(1))
    .option("--max-picture-tokens <n>", "reduce larger pictures to this many tokens of 32 x 32 pixels", integerFrom(1))
    .option("--chat-template <file>", "a Jinja file, in place of the model's own chat template")
    .option("--chat-template-kwargs <json>", 'defaults for its switches, such as {"enable_thinking": false}');
}

const SIDE_MULTIPLE = 16;
const LONGEST_SIDE = 4096;

function side(text: string): number {
  const pixels = integerFrom(1)(text);
  const nearest = [Math.floor, Math.ceil].map((round) =>
    Math.min(Math.max(round(pixels / SIDE_MULTIPLE), 1) * SIDE_MULTIPLE, LONGEST_SIDE),
  );
  if (nearest.includes(pixels)) return pixels;
  const advice = [...new Set(nearest)].join(" or ");
  throw new InvalidArgumentError(`It must be a multiple of ${SIDE_MULTIPLE}, up to ${LONGEST_SIDE}; try ${advice}.`);
}

const loraChoices = (text: string, earlier: LoraChoice[] = []): LoraChoice[] => [...earlier, loraChoice(text)];
const pictureCount = numberFlag("an integer from 1 to 1000", (it) => Number.isInteger(it) && it >= 1 && it <= 1000);

export function withPipelineFlags(command: Command): Command {
  return command
    .option("--attention <format>", "fp8 runs attention in 8 bits, on Hopper")
    .option("--merge-loras", "merge LoRAs into a copy of the weights: the default where the GPU holds that")
    .option("--no-merge-loras", "run LoRAs beside the layers: slower, in less memory")
    .option("--transformer <file>", "a single file in BFL's or ComfyUI's naming, in place of the folder's");
}

export function withImageFlags(command: Command): Command {
  command
    .argument("<model>", "a folder of Flux, LongCat or Qwen-Image in diffusers' layout, or its Hub id")
    .argument("<text>", "what to show, or how to edit")
    .requiredOption("-o, --output <file>", "where to save it: PNG, JPEG or WebP")
    .option("--image <file>", "the picture to edit, or to start from; Qwen-Image takes several", collect)
    .option("--strength <s>", "for a model that does not edit: how much of --image changes; 0.6 by default", share)
    .option("--mask <file>", "likewise: only where it is white is --image repainted")
    .option("--repaint <pixels>", "transparent, for a mask whose holes are to be repainted")
    .option("--lora <file[:strength]>", "a LoRA, at a strength of 1 by default; may be repeated", loraChoices)
    .option("--count <n>", "that many pictures, in numbered files, with seeds that count up", pictureCount)
    .option("--no-metadata", "leave the prompt, seed, model and settings out of the file")
    .option("--width <n>", "1024 by default; an edit keeps its image's proportions", side)
    .option("--height <n>", "likewise", side)
    .option("--steps <n>", "this and the guidance default to the model's", integerFrom(1))
    .option("--guidance <g>", "how closely to follow the text", nonNegative)
    .option("--negative-prompt <text>", "what to avoid, for LongCat and Qwen-Image with a guidance above 1")
    .option("--seed <n>", "random by default", integerFrom(0))
    .option("--quantize <format>", "quantise the transformer's blocks on load: int8 or fp8");
  return withPipelineFlags(command);
}

export function withModelFlags(command: Command): Command {
  return withLoadFlags(command)
    .argument(...MODEL)
    .option("--system <text>", "a system message")
    .option("--thinking", "reason first, where that is not the model's default")
    .option("--no-thinking", "answer without reasoning first")
    .option("--max-tokens <n>", "the most tokens of a reply; by default, until the context is full", integerFrom(1))
    .option("--temperature <t>", "0 is greedy; this and the next two default to the model's", nonNegative)
    .option("--top-k <n>", "sample from this many likeliest tokens; 0 for all", integerFrom(0))
    .option("--top-p <p>", "sample from the likeliest tokens that make up this probability", share)
    .option("--seed <n>", "makes sampling repeatable", integerFrom(0));
}
