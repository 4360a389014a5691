// Ways to drive a model below its engine, shared by the tests and by tools/gpu.
import type { Tensor } from "@warpfuse/core";
import { openModelFolder } from "@warpfuse/hub";
import { fileWeights } from "@warpfuse/layers";
import { callObservers, type ObservedCall } from "../../core/dist/op/callObservers.js";
import { type PlannedWork, planCall } from "../../core/dist/op/planCall.js";
import type { DeviceInfo } from "../../core/dist/runtime/Backend.js";
import { loadRunner } from "../dist/engine/loadRunner.js";
import type { Runner } from "../dist/engine/Runner.js";
import { readConfig } from "../dist/models/readConfig.js";

export async function openRunner(path: string, options: Parameters<typeof loadRunner>[2]): Promise<Runner> {
  const folder = await openModelFolder(path);
  return loadRunner(readConfig(folder.config), fileWeights(await folder.weights()), options);
}

/** The logits of `ids`, prefilled in chunks of the lengths given, and from there fed to the decoding graph. */
export function stepwiseLogits(runner: Runner, ids: readonly number[], chunks: readonly number[]): Tensor<"float32"> {
  const all = runner.device.empty([ids.length, runner.model.config.vocabulary], "float32");
  let at = 0;
  for (const length of chunks) {
    using logits = runner.prefill(ids.slice(at, at + length), at, length);
    all.narrow(0, at, length).copyFrom(logits).dispose();
    at += length;
  }
  for (; at < ids.length; at++) {
    runner.token.write([ids[at]]);
    all.narrow(0, at, 1).copyFrom(runner.step(at)).dispose();
  }
  return all;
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
