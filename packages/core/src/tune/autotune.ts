import { expectKeys, unexpected } from "../expectations.ts";
import { callObservers, type ObservedCall } from "../op/callObservers.ts";
import { tuningKey } from "../op/configChoices.ts";
import type { Config } from "../op/OpDefinition.ts";
import { targetOf } from "../op/targets.ts";
import { cachePath, readTuned, type TuningKey, writeTuned } from "../op/tuningCache.ts";
import { openDevices } from "../runtime/devices.ts";
import { expectArguments } from "../surplusArguments.ts";
import { attempt } from "../WarpfuseError.ts";
import { type Search, searchConfigs } from "./searchConfigs.ts";

export interface AutotuneOptions {
  /** Measures again the calls that the cache already has. */
  readonly force?: boolean;
  /** Called before each distinct call is tuned. */
  readonly onProgress?: (next: TuningKey, done: number, total: number) => void;
}

/** One distinct call. The measurements are absent where the cache already had it. */
export interface TunedCall extends TuningKey, Partial<Search> {
  readonly config: Config;
  readonly source: "measured" | "cache";
}

export interface TuningReport<T = unknown> {
  /** What the function returned. */
  readonly result: T;
  readonly rows: readonly TunedCall[];
}

function checkArguments(fn: unknown, options: AutotuneOptions): void {
  if (typeof fn !== "function") throw unexpected("the first argument", "a function", fn);
  expectKeys("options", options as unknown, ["force", "onProgress"]);
  const { force = false, onProgress = () => {} } = options;
  if (typeof force !== "boolean") throw unexpected("force", "true or false", force);
  if (typeof onProgress !== "function") throw unexpected("onProgress", "a function", onProgress);
  for (const device of openDevices()) device.runtime.refuseInCapture("tuning");
}

async function tune(
  key: TuningKey,
  { op, call, device, forgetPlans }: ObservedCall,
  force = false,
): Promise<TunedCall> {
  const cached = force ? undefined : readTuned(key, op.definition);
  const search = cached ? { config: cached } : await searchConfigs(op, call, device);
  if (!cached) await writeTuned(key, search.config);
  forgetPlans();
  return { ...key, ...search, source: cached ? "cache" : "measured" };
}

/**
 * Runs `fn` once, as it would run untuned, then tunes each distinct GPU call that it made, on synthetic tensors.
 * Later calls, in this process and in others, use what was found. Graphs keep the configs they were captured with.
 */
export async function autotune<T>(fn: () => T | Promise<T>, options: AutotuneOptions = {}): Promise<TuningReport<T>> {
  expectArguments("autotune", arguments, 2);
  attempt("autotune", () => checkArguments(fn, options));
  const observed = new Set<ObservedCall>();
  let result: T;
  try {
    callObservers.add(observed);
    result = await fn();
  } finally {
    callObservers.delete(observed);
  }

  const distinct = new Map<string, [TuningKey, ObservedCall]>();
  for (const it of observed) {
    const key = it.launchesKernels ? tuningKey(it.op.definition, it.call, targetOf(it.device)) : undefined;
    if (key) distinct.set(cachePath(key), [key, it]);
  }
  const rows: TunedCall[] = [];
  for (const [key, call] of distinct.values()) {
    options.onProgress?.(key, rows.length, distinct.size);
    rows.push(await tune(key, call, options.force));
  }
  return { result, rows };
}
