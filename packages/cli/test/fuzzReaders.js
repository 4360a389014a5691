// Feeds mutations of our own files to every reader. fuzz.test.ts runs it under a memory cap and a time limit.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { device, H100, loadTensors, saveTensors, WarpfuseError } from "@warpfuse/core";
import { geluCat } from "@warpfuse/gelu-cat";
import { loadInt8Linear } from "@warpfuse/int8-gemm-bias";
import fc from "fast-check";
import { writeTuned } from "../../core/dist/op/tuningCache.js";

const [folder, cpu] = [process.env.WARPFUSE_CACHE_DIR, device("cpu")];
const PIECES = [
  "-1",
  "1e99",
  "9007199254740993",
  "4294967296",
  "0.5",
  "null",
  "[]",
  "{}",
  '"__proto__"',
  "[[[[[[[[",
  "\0",
  "\\ud800",
  "",
];

/** Overwrites a byte, cuts the end off, or replaces a number or a quoted word, keeping the length where it can. */
function mutated(bytes, edits) {
  let text = bytes.toString("latin1");
  for (const [kind, place, byte] of edits) {
    const [at, tokens] = [place % (text.length || 1), [...text.matchAll(/\d+|"\w*"|true/g)]];
    const token = tokens[place % (tokens.length || 1)];
    if (kind === 0) text = text.slice(0, at);
    else if (kind < 4 || !token) text = text.slice(0, at) + String.fromCharCode(byte) + text.slice(at + 1);
    else
      text =
        text.slice(0, token.index) +
        PIECES[byte % PIECES.length].padEnd(token[0].length) +
        text.slice(token.index + token[0].length);
  }
  return Buffer.from(text, "latin1");
}

function lengthPrefixed(bytes, width) {
  const prefix = Buffer.alloc(width);
  prefix.writeUInt16LE(bytes.length);
  return Buffer.concat([prefix, bytes]);
}

async function load(name, ...parts) {
  writeFileSync(join(folder, name), Buffer.concat(parts));
  await loadTensors(join(folder, name), { device: cpu });
}

const weights = { "l.weight": cpu.zeros([2, 16], "int8"), "l.weight_scale": cpu.zeros([2], "float32") };
const key = { op: "geluCat", version: 1, gpu: H100.name, problem: { dtype: "float16", rows: 1, attention: 8, mlp: 8 } };
await writeTuned(key, { waves: 4 });
const cacheFile = join(folder, readdirSync(folder)[0]);
await saveTensors(join(folder, "shard"), weights, { metadata: { by: "us" } });
const whole = readFileSync(join(folder, "shard"));
const [header, data] = [whole.subarray(8, 8 + whole.readUInt32LE(0)), whole.subarray(8 + whole.readUInt32LE(0))];
const npyMagic = Buffer.from("\x93NUMPY\x01\x00", "latin1");
const row = { dtype: "float16", shape: [8] };

const READERS = {
  safetensors: [whole, (bytes) => load("a.safetensors", bytes)],
  "safetensors header": [header, (bytes) => load("a.safetensors", lengthPrefixed(bytes, 8), data)],
  "shard index": ['{"weight_map":{"l.weight":"shard"}}', (bytes) => load("a.safetensors.index.json", bytes)],
  npy: [
    "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 5), }\n",
    (bytes) => load("a.npy", npyMagic, lengthPrefixed(bytes, 2), data),
  ],
  comfy_quant: [
    '{"format":"int8_tensorwise","params":{"convrot":true,"convrot_groupsize":16}}',
    (bytes) =>
      loadInt8Linear(
        { tensors: { ...weights, "l.comfy_quant": cpu.fromBytes(bytes, [bytes.length], "uint8") }, metadata: {} },
        "l",
      ),
  ],
  "tuning cache": [
    readFileSync(cacheFile),
    (bytes) => {
      writeFileSync(cacheFile, bytes);
      if (geluCat.planFor(H100, { attention: row, mlp: row }).source !== "cache")
        throw new WarpfuseError("ERR_FORMAT", "ignored");
    },
  ],
};

const edits = fc.array(fc.tuple(fc.nat(9), fc.nat(9999), fc.nat(255)), { minLength: 1, maxLength: 3 });
for (const [name, [original, read]] of Object.entries(READERS)) {
  await read(Buffer.from(original));
  let refused = 0;
  for (const sample of fc.sample(edits, { seed: 1, numRuns: 400 })) {
    try {
      await read(mutated(Buffer.from(original), sample));
    } catch (error) {
      if (!(error instanceof WarpfuseError)) throw new Error(`${name}: ${JSON.stringify(sample)}`, { cause: error });
      refused++;
    }
  }
  console.log(`${name}: ${refused} refused`);
}
console.log(`peak: ${Math.round(process.resourceUsage().maxRSS / 1024)} MiB`);
