// Qwen3.5-27B's vision tower against transformers on the same card, and the time to the first token after a picture.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { device, loadTensors, scope } from "../../packages/core/dist/index.js";
import { relativeError } from "../../packages/core/dist/kit.js";
import { openModelFolder } from "../../packages/hub/dist/index.js";
import type { Tower } from "../../packages/llm/dist/engine/Tower.js";
import type { GenerateRequest, Message } from "../../packages/llm/dist/index.js";
import { tokensIn } from "../../packages/llm/dist/models/Vision.js";
import { decodePicture, type FittedPicture, fitted } from "../../packages/vision/dist/index.js";
import { loadSharp } from "../../packages/vision/dist/resized.js";
import { qwen27b, qwen27bTower } from "./qwen27b.ts";
import { saveReport } from "./saveReport.ts";
import { scratchFolder } from "./scratchFolder.ts";
import { freshPrompt, seededModel, TOY } from "./seeded27b.ts";
import { visionOf } from "./visionOf.ts";

const { values: flags } = parseArgs({
  options: {
    quantize: { type: "string", default: "fp8" },
    python: { type: "string", default: "python3" },
    alone: { type: "boolean", default: false },
    tiny: { type: "boolean", default: false },
  },
});
const MOST_ERROR = 0.03;
const MOST_MILLISECONDS = 120;
const SIDE = flags.tiny ? 64 : 1024;
const LAYERS = flags.tiny ? 4 : 64;
const REPEATS = flags.tiny ? 1 : 5;

const TEMPLATE = `{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.content is string %}{{ m.content }}{% else %}{% for it in m.content %}{{ it.text or '<|endoftext|>' }}{% endfor %}{% endif %}<|im_end|>
{% endfor %}<|im_start|>assistant`;

const text = qwen27b(LAYERS, flags.tiny);

let pictures = 0;

/** Waves under fine noise, which compress about as badly as a photograph. No two are alike. */
async function freshPicture(format: "png" | "jpeg", width = SIDE, height = SIDE): Promise<Buffer> {
  let state = ++pictures;
  const wave = Uint8Array.from({ length: 4096 }, (_, i) => 120 + 100 * Math.sin((2 * Math.PI * i) / 4096));
  const pixels = new Uint8Array(3 * width * height);
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < 3 * width; x++) {
      state = (Math.imul(state, 1_664_525) + 1_013_904_223) | 0;
      pixels[i++] = wave[(((x * (y + 80)) >> 4) + 1300 * (x % 3) + 97 * pictures) & 4095] + (state >>> 29);
    }
  }
  const raw = { width, height, channels: 3 } as const;
  return (await loadSharp())(pixels, { raw })
    .toFormat(format, format === "jpeg" ? { quality: 90 } : {})
    .toBuffer();
}

/** The second has to be resized, and its patches end inside a tile of attention. */
async function startOracle(folder: string): Promise<{ files: Record<string, Buffer>; done: Promise<unknown> }> {
  const files = {
    square: await freshPicture("png"),
    resized: await freshPicture("png", (0.66 * SIDE) | 0, (0.46 * SIDE) | 0),
  };
  writeFileSync(join(folder, "config.json"), JSON.stringify(qwen27bTower(text, flags.tiny)));
  for (const [name, file] of Object.entries(files)) writeFileSync(join(folder, `${name}.png`), file);
  return {
    files,
    done: promisify(execFile)(flags.python, [join(import.meta.dirname, "../oracle/real_tower.py"), folder]),
  };
}

const gpu = device(flags.tiny ? undefined : "cuda");
const folder = scratchFolder();
const oracle = flags.alone ? undefined : await startOracle(folder);
const vision = visionOf(text, flags.tiny);
const quantize = flags.quantize === "bf16" ? undefined : (flags.quantize as "fp8");
const options = { device: gpu, quantize, vision, maxContext: 4096, maxRequests: 1 };
const tokenizer = await (await openModelFolder(TOY)).tokenizer();
const { model, runner } = await seededModel(text, options, { tokenizer, chatTemplate: TEMPLATE });
await oracle?.done;

const tower = runner.machine.tower as Tower;
const fit = async (file: Buffer): Promise<FittedPicture> => fitted(await decodePicture(file), vision.processor);
const rowsOf = (picture: FittedPicture) =>
  tower.rowsOf({ ...picture, first: 0, key: String(++pictures) }, 0, tokensIn(picture.grid));

const errors: Record<string, { ours: number; transformersInBf16: number }> = {};
for (const [name, file] of Object.entries(oracle?.files ?? {})) {
  const { tensors } = await loadTensors(join(folder, "expected.safetensors"), { device: "cpu" });
  using rows = rowsOf(await fit(file));
  const want = tensors[`${name}.float32`];
  errors[name] = {
    ours: await relativeError(rows, want),
    transformersInBf16: await relativeError(tensors[`${name}.bfloat16`], want),
  };
}

/** The median time of `run`, after one that is not counted. */
async function milliseconds<T>(prepare: () => Promise<T>, run: (prepared: T) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let i = 0; i <= REPEATS; i++) {
    const prepared = await prepare();
    await gpu.currentStream.synchronize();
    const start = performance.now();
    await run(prepared);
    times.push(performance.now() - start);
  }
  return times.slice(1).sort((a, b) => a - b)[REPEATS >> 1];
}

async function question(format: "png" | "jpeg"): Promise<Message> {
  const url = `data:image/${format};base64,${(await freshPicture(format)).toString("base64")}`;
  return {
    role: "user",
    content: [
      { type: "image_url", image_url: { url } },
      { type: "text", text: "What is this?" },
    ],
  };
}

const firstToken = (request: GenerateRequest): Promise<unknown> => model.generate({ ...request, maxTokens: 1 });
const asked = (format: "png" | "jpeg") => async () => ({ messages: [await question(format)] });
const promptTokens = await model.countTokens(await asked("jpeg")());
async function laterTurn(): Promise<GenerateRequest> {
  const { messages } = await asked("jpeg")();
  await firstToken({ messages });
  return { messages: [...messages, { role: "assistant", content: "Waves." }, { role: "user", content: "How many?" }] };
}
const square = await fit(await freshPicture("jpeg"));
const firstTokenMs = {
  text: await milliseconds(async () => ({ ids: freshPrompt(promptTokens, model.vocabulary) }), firstToken),
  jpeg: await milliseconds(asked("jpeg"), firstToken),
  png: await milliseconds(asked("png"), firstToken),
  laterTurn: await milliseconds(laterTurn, firstToken),
};
const towerMs = await milliseconds(
  async () => square,
  (it) => {
    scope(() => void rowsOf(it));
    return gpu.currentStream.synchronize();
  },
);
model.dispose();

saveReport("vision", gpu, { quantize: flags.quantize, side: SIDE, promptTokens, firstTokenMs, towerMs, errors });
for (const [name, { ours }] of Object.entries(errors))
  assert.ok(ours < MOST_ERROR, `the ${name} picture's rows are ${ours} off`);
const slowest = Math.max(firstTokenMs.jpeg, firstTokenMs.png);
assert.ok(
  flags.tiny || slowest <= MOST_MILLISECONDS,
  `the first token takes ${slowest} ms, above ${MOST_MILLISECONDS}`,
);
