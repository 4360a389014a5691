// Eight layers at Qwen3.5-27B's width, or with --moe two at 35B-A3B's, against transformers in FP32 on the same card,
// for prefill and for decoding.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, loadTensors, type Tensor } from "../../packages/core/dist/index.js";
import { median, relativeError } from "../../packages/core/dist/kit.js";
import { compareFp8 } from "../../packages/llm/test/fp8.ts";
import { openRunner, stepwiseLogits } from "../../packages/llm/test/passes.ts";
import { run } from "../shell.ts";
import { subjectOf } from "./subjectOf.ts";

const { values: flags } = parseArgs({
  options: {
    python: { type: "string", default: "python3" },
    moe: { type: "boolean", default: false },
    tiny: { type: "boolean", default: false },
  },
});
const [PROMPT, STEPS] = flags.tiny ? [24, 8] : [300, 32];
/** Enough for the tiled GEMMs. Every row of every GEMM is compared on the host. */
const FP8_TOKENS = 132;
const gpu = device(flags.tiny ? undefined : "cuda");

const config = flags.moe
  ? { ...subjectOf({ ...flags, layers: 2 }).config, layer_types: ["linear_attention", "full_attention"] }
  : subjectOf({ ...flags, layers: flags.tiny ? 4 : 8 }).config;

/** Each run's name, format, and most error. */
const RUNS = flags.moe
  ? ([
      ["BF16", undefined, 0.03],
      ["FP8", "fp8", 0.2],
    ] as const)
  : ([
      ["BF16", undefined, 0.03],
      ["INT8", "int8", 0.15],
      // What FP8 costs is shown here, and whether it is computed rightly is checked below.
      ["FP8", "fp8", undefined],
    ] as const);

/** Among 256 experts, any rounding gives some rows another eighth one. So a mixture is judged by its median row. */
async function errorOf(got: Tensor, want: Tensor): Promise<number> {
  if (!flags.moe) return relativeError(got, want);
  const rows = Array.from({ length: got.shape[0] }, (_, row) => relativeError(got.select(0, row), want.select(0, row)));
  return median(await Promise.all(rows));
}

const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
try {
  writeFileSync(join(folder, "config.json"), JSON.stringify({ ...config, vocab_size: 2048 }));
  run(flags.python, [join(import.meta.dirname, "../oracle/save_seeded_llm.py"), folder, String(PROMPT + STEPS)]);
  const { tensors } = await loadTensors(join(folder, "expected.safetensors"), { device: "cpu" });
  const ids = [...(await (tensors.ids as Tensor<"int32">).toArray())];
  const errorsOf = async (logits: Tensor): Promise<{ prefill: number; decoding: number }> => ({
    prefill: await errorOf(logits.narrow(0, 0, PROMPT), tensors.logits.narrow(0, 0, PROMPT)),
    decoding: await errorOf(logits.narrow(0, PROMPT, STEPS), tensors.logits.narrow(0, PROMPT, STEPS)),
  });

  const theirs = await errorsOf(tensors.bf16);
  const errors = { "transformers in BF16, one pass": theirs };
  const failures: string[] = [];
  for (const [name, quantize, allowed] of RUNS) {
    using runner = await openRunner(folder, { device: gpu, quantize, maxContext: 1024, maxRequests: 1 });
    const ours = await errorsOf(stepwiseLogits(runner, ids, [PROMPT]));
    Object.assign(errors, { [name]: ours });
    if (allowed && !(Math.max(ours.prefill, ours.decoding) < allowed))
      failures.push(`${name} is off by more than ${allowed}`);
  }
  console.log(`Relative error of the logits on ${gpu.info.name}:`);
  console.table(errors);
  if (!flags.moe) {
    const { quantizedCalls, worst, faults } = await compareFp8(folder, gpu, ids.slice(0, FP8_TOKENS));
    console.log(
      `The worst row of ${quantizedCalls} FP8 GEMMs, beside the same weights with 16-bit activations:`,
      worst,
    );
    assert.ok(quantizedCalls > 0);
    failures.push(...faults);
  }
  assert.deepEqual(failures, []);
} finally {
  rmSync(folder, { recursive: true });
}
