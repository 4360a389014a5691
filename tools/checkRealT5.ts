// A published T5 against transformers on the CPU, on a text as it is, and as Flux gives it: padded, with no mask.
// Usage: checkRealT5.ts [--python PATH] [MODEL]
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, loadTensors } from "../packages/core/dist/index.js";
import { relativeError } from "../packages/core/dist/kit.js";
import { EncoderMemory } from "../packages/diffusion/dist/encoders/EncoderMemory.js";
import { readT5Config, T5_UNREAD, t5Pass, t5Table, t5Tokens } from "../packages/diffusion/dist/encoders/t5.js";
import { openModelFolder } from "../packages/hub/dist/index.js";
import { checkWeights, fileWeights } from "../packages/layers/dist/index.js";
import { run } from "./shell.ts";

const {
  values: { python },
  positionals: [name = "google/flan-t5-small"],
} = parseArgs({ allowPositionals: true, options: { python: { type: "string", default: "python3" } } });

const TEXTS = [
  'A lighthouse at dusk, oil on canvas; a sign reads "Harbour 3 km". The keeper\'s dog waits on 112 wet steps. ' +
    "Behind it the sea is dark green, with white crests that catch the last of the sun. Three fishing boats are coming home, " +
    "their sails patched in brown and red, and gulls follow them in a long, loose line. To the left a village climbs the hill: " +
    "slate roofs, a church with a crooked spire, washing on a line, and one window that is already lit. The brushwork is thick " +
    "and quick, in the manner of the late nineteenth century, with warm light against cold shadows.",
  "  Two  spaces,\ta tab\nand a line break  ",
  "Café naïve ½ ﬁne ＷＩＤＥ — “quotes” … 猫と犬 🐈",
  "long ".repeat(600),
  "",
];
const LENGTH = 512;

const folder = await openModelFolder(name);
const [tokenizer, source, config] = [
  await folder.tokenizer(),
  fileWeights(await folder.weights()),
  readT5Config(folder.config),
];
const scratch = mkdtempSync(join(tmpdir(), "warpfuse-"));
run(python, ["tools/oracle/real_t5.py", folder.path, join(scratch, "t5.safetensors"), `${LENGTH}`, ...TEXTS]);
const { tensors, metadata } = await loadTensors(join(scratch, "t5.safetensors"), { device: "cpu" });
rmSync(scratch, { recursive: true });

const ids = TEXTS.map((it) => t5Tokens(tokenizer, it, LENGTH));
assert.deepEqual(ids, JSON.parse(metadata.ids));
const table = t5Table(config, [...source.headers.keys()]);
await checkWeights(table, source, T5_UNREAD);
using memory = new EncoderMemory(device());
for (const [form, own] of Object.entries({ plain: ids[0].filter((it) => it !== tokenizer.padToken), padded: ids[0] })) {
  using states = await memory.run({ source, table }, t5Pass(config, own), {
    reserve: 0,
    expectRunning() {},
    onLoad() {},
  });
  const [ours, theirs] = await Promise.all(
    [states, tensors[`${form} bfloat16`]].map((it) => relativeError(it, tensors[`${form} float32`])),
  );
  console.log(
    `${name}, ${own.length} tokens, ${form}: ${(100 * ours).toFixed(2)}% from FP32, and transformers in BF16 ${(100 * theirs).toFixed(2)}%`,
  );
  assert(ours < 1.25 * theirs, "the states are further from FP32 than BF16 explains");
}
