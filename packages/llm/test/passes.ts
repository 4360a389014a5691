// Ways to drive a model below its engine, shared by the tests and by tools/gpu.
import { scope, type Tensor } from "@warpfuse/core";
import { openModelFolder } from "@warpfuse/hub";
import { fileWeights } from "@warpfuse/layers";
import { callObservers, type ObservedCall } from "../../core/dist/op/callObservers.js";
import { type PlannedWork, planCall } from "../../core/dist/op/planCall.js";
import type { DeviceInfo } from "../../core/dist/runtime/Backend.js";
import { loadRunner } from "../dist/engine/loadRunner.js";
import type { Runner } from "../dist/engine/Runner.js";
import type { Batch } from "../dist/models/Batch.js";
import { PAGE_SIZE } from "../dist/models/Cache.js";
import { readConfig } from "../dist/models/readConfig.js";

const PENALTIES = { presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1 };
export const GREEDY = { temperature: 0, topK: 0, topP: 1, minP: 0, seed: 0, ...PENALTIES };

export async function openRunner(path: string, options: Parameters<typeof loadRunner>[2]): Promise<Runner> {
  const folder = await openModelFolder(path);
  return loadRunner(readConfig(folder.config), fileWeights(await folder.weights()), options);
}

/**
 * The logits of `ids`, prefilled in chunks of the lengths given, and from there fed to the decoding graph as drafts.
 */
export function stepwiseLogits(runner: Runner, ids: readonly number[], chunks: readonly number[]): Tensor<"float32"> {
  const all = runner.device.empty([ids.length, runner.machine.model.config.vocabulary], "float32");
  const width = runner.capacity.drafts + 1;
  const memory = {
    slot: 0,
    pages: Array.from({ length: Math.ceil((ids.length + 2 * width) / PAGE_SIZE) }, (_, i) => i),
  };
  let at = 0;
  function keep(logits: Tensor, rows = logits.shape[0]): void {
    scope(() => void all.narrow(0, at, rows).copyFrom(logits.narrow(0, 0, rows)));
    at += rows;
  }
  for (const length of chunks) {
    const chunk = { ...memory, ids: ids.slice(at, at + length), first: at, wantsLogits: true };
    const starts = at === 0 ? [memory] : [];
    const pass = { kind: "prefill", rows: [], depth: 0, starts, chunks: [chunk] } as const;
    runner.run(pass, (_chunk, _first, logits) => keep(logits));
  }
  // Steps keep all their tokens, then one fewer, and so on, so that every rollback is met. Every third verifies
  // only what it keeps, so that the depth changes too.
  for (let [accepted, next] = [1, width]; at < ids.length; [accepted, next] = [next, next - 1 || width]) {
    const tokens = Array.from({ length: width }, (_, t) => (t < next ? (ids[at + t] ?? 0) : 0));
    scope(() => void runner.machine.cursors.select(0, 0).write([at + 1, accepted, ...tokens]));
    const row = { ...memory, limit: ids.length + width, endTokens: [], sampling: GREEDY };
    runner.run({ kind: "step", rows: [row], depth: (next % 3 === 1 ? next : width) - 1 });
    keep(runner.machine.logits, Math.min(next, ids.length - at));
  }
  return all;
}

/** Prompts' rows as those of a step, after one that kept `accepted` tokens. Use it in a scope. */
export function asDecoding({ ranges: [range], ...batch }: Batch, accepted: number): Batch {
  const { device, shape } = range.slots;
  return { ...batch, ranges: [{ ...range, accepted: device.empty(shape, "int32").fill(accepted) }] };
}

/** Every call of an operation from now on, until disposal. */
export class CallLog extends Set<ObservedCall> implements Disposable {
  readonly calls: ObservedCall[] = [];

  constructor() {
    super();
    callObservers.add(this);
  }

  override add(call: ObservedCall): this {
    this.calls.push(call);
    return this;
  }

  /** What the calls would launch on `target`. */
  plans(target: DeviceInfo): PlannedWork[] {
    return this.calls.map(({ op, call }) => planCall(op.definition, call, target));
  }

  [Symbol.dispose](): void {
    callObservers.delete(this);
  }
}
