import { callSynchronously, expectInteger, expectKeys, unexpected } from "../expectations.ts";
import { Arena } from "../runtime/Arena.ts";
import { device as defaultDevice, openDevices } from "../runtime/devices.ts";
import type { Graph } from "../runtime/Graph.ts";
import { expectArguments, meantArguments } from "../surplusArguments.ts";
import { scope, unscoped } from "../tensor/scope.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import { attempt, attributed, WarpfuseError, warn } from "../WarpfuseError.ts";
import { returnUpdates } from "./returnUpdates.ts";
import {
  copyLeaves,
  copyOf,
  differences,
  type Leaves,
  leavesOf,
  leavesOfArguments,
  mapTree,
  type Signature,
  showSignature,
  signatureOf,
  tensorsOf,
} from "./trees.ts";

export interface GraphedOptions {
  /** How many signatures may be warmed up. Default: 64. */
  readonly maxEntries?: number;
  /** Memory that the graphs share, their copies of arguments and results too. Default: each has its own. */
  readonly arena?: Arena;
}

export interface GraphAudit {
  /** Calls that replayed a graph. */
  readonly hits: number;
  /** Calls that ran eagerly because their signature was not warmed up. */
  readonly misses: number;
  /** Calls that ran eagerly because their signature's capture had failed. */
  readonly fallbacks: number;
  /** How the latest miss differed from the nearest entry. */
  readonly lastMiss?: string;
  /** An entry whose capture failed has no segments. */
  readonly entries: readonly { readonly signature: string; readonly segments: number; readonly bytes: number }[];
}

export interface Graphed<I, O, More extends unknown[] = []> extends Disposable {
  (inputs: I, ...more: More): O;
  /** Captures the signature of `inputs`, without running the function's tensor work. */
  warmUp(inputs: I, ...more: More): Promise<void>;
  audit(): GraphAudit;
  /** Frees every graph. Later calls are misses. */
  dispose(): void;
}

interface Capture<O> {
  readonly graph: Graph<O>;
  readonly arguments: readonly Tensor[];
  /** For each of `arguments`, whether the recorded calls write it. */
  readonly isUpdated: readonly boolean[];
}

/** Errors that say nothing against running the function eagerly. */
const CAPTURE_FAILURES = ["ERR_CAPTURE", "ERR_CUDA", "ERR_OUT_OF_MEMORY"];
const MOST_MISS_WARNINGS = 16;

function capture<I extends unknown[], O>(fn: (...inputs: I) => O, inputs: I, arena?: Arena): Capture<O> {
  const device = tensorsOf(inputs)[0]?.device ?? defaultDevice();
  return scope(() => {
    let buffers = inputs;
    function record(): O {
      buffers = mapTree(inputs, (it) => it.device.empty(it.shape, it.dtype));
      const result = callSynchronously("graphed", () => fn(...mapTree(buffers, (it) => it.alias())));
      leavesOf(result, "the result");
      return mapTree(result, (it) => it.alias());
    }
    const graph = device.record(record, arena, true);
    const copies = buffers.flatMap(tensorsOf);
    return { graph, arguments: copies, isUpdated: copies.map(({ storage }) => storage.writes > 0) };
  });
}

function replay<O>({ graph, arguments: copies, isUpdated }: Capture<O>, leaves: Leaves): O {
  let writesBefore: number[] = [];
  const result = graph.replayAfter(() => {
    copyLeaves(copies, leaves);
    writesBefore = copies.map(({ storage }) => storage.writes);
  });
  // A break may write on one replay and not on another.
  returnUpdates(leaves, copies, (i) => isUpdated[i] || copies[i].storage.writes > writesBefore[i]);
  return copyOf(result);
}

/** With the same copies as a replay, so that a miss differs from a hit in speed alone. */
function runEagerly<I extends unknown[], O>(fn: (...inputs: I) => O, inputs: I, leaves: Leaves): O {
  return scope(() => {
    const copied = copyOf(inputs);
    const result = callSynchronously("graphed", () => fn(...mapTree(copied, (it) => it.alias())));
    const copies = copied.flatMap(tensorsOf);
    returnUpdates(leaves, copies, (i) => copies[i].storage.writes > 0);
    return copyOf(result);
  });
}

/**
 * Wraps `fn` so that calls whose signature was warmed up replay a graph. Other calls run `fn` itself, and are counted.
 * Arguments are copied into the graph, and results and updated arguments out of it;
 * tensors that `fn` closes over are bound in place.
 */
export function graphed<I = void, O = void, More extends unknown[] = []>(
  fn: (inputs: I, ...more: More) => O,
  options: GraphedOptions = {},
): Graphed<I, O, More> {
  type Arguments = [I, ...More];
  expectArguments("graphed", arguments, 2);
  const maxEntries = attempt("graphed", () => {
    if (typeof fn !== "function") throw unexpected("the first argument", "a function", fn);
    expectKeys("options", options as unknown, ["maxEntries", "arena"]);
    const { arena } = options;
    if (arena !== undefined && !(arena instanceof Arena)) throw unexpected("arena", "what device.arena() gave", arena);
    return expectInteger("maxEntries", options.maxEntries ?? 64, 1);
  });
  const entries = new Map<string, { signature: Signature; captured?: Capture<O> }>();
  const counts = { hits: 0, misses: 0, fallbacks: 0, lastMiss: undefined as string | undefined };
  const warnedOf = new Set<string>();

  function noteMiss(signature: Signature): void {
    const [nearest] = [...entries.values()]
      .map((it) => differences(signature, it.signature))
      .sort((a, b) => a.length - b.length);
    counts.misses++;
    counts.lastMiss = nearest?.join(", and ") ?? "nothing is warmed up";
    if (warnedOf.has(counts.lastMiss) || warnedOf.size >= MOST_MISS_WARNINGS) return;
    warnedOf.add(counts.lastMiss);
    warn(`graphed: a call missed every graph and runs eagerly: ${counts.lastMiss}.`);
  }

  /** What `list.map(step)` adds is passed on only to a function that names it. */
  const meant = (given: Arguments): Arguments => (fn.length > 1 ? given : meantArguments(given));

  function step(...given: Arguments): O {
    const inputs = meant(given);
    const leaves = attempt("graphed", () => leavesOfArguments(inputs));
    // Inside another capture, the calls become part of that one.
    if ([...openDevices()].some(({ runtime }) => runtime.current.captured)) return runEagerly(fn, inputs, leaves);
    const signature = signatureOf(leaves);
    const entry = entries.get(showSignature(signature));
    if (entry?.captured) {
      counts.hits++;
      return replay(entry.captured, leaves);
    }
    if (entry) counts.fallbacks++;
    else noteMiss(signature);
    return runEagerly(fn, inputs, leaves);
  }

  async function warmUp(...given: Arguments): Promise<void> {
    const inputs = meant(given);
    const signature = signatureOf(attempt("warmUp", () => leavesOfArguments(inputs)));
    const key = showSignature(signature);
    if (entries.get(key)?.captured) return;
    if (!entries.has(key) && entries.size >= maxEntries) {
      throw new WarpfuseError(
        "ERR_CAPTURE",
        `warmUp: maxEntries is ${maxEntries}; raise it, or pad shapes with padToBucket`,
      );
    }
    try {
      entries.set(key, { signature, captured: unscoped(() => capture(fn, inputs, options.arena)) });
    } catch (error) {
      if (!(error instanceof WarpfuseError && CAPTURE_FAILURES.includes(error.code))) throw attributed("warmUp", error);
      warn(`graphed: the capture failed, so these calls will run eagerly: ${error.message}.`);
      entries.set(key, { signature });
    }
  }

  function audit(): GraphAudit {
    const described = [...entries].map(([signature, { captured }]) => ({
      signature,
      segments: captured?.graph.segments ?? 0,
      bytes: captured?.graph.bytes ?? 0,
    }));
    const { lastMiss, ...calls } = counts;
    return { ...calls, ...(lastMiss && { lastMiss }), entries: described };
  }

  function dispose(): void {
    for (const { captured } of entries.values()) {
      for (const tensor of captured ? [...captured.arguments, ...tensorsOf(captured.graph.result)] : [])
        tensor.dispose();
      captured?.graph.dispose();
    }
    entries.clear();
  }

  return Object.assign(step, { warmUp, audit, dispose, [Symbol.dispose]: dispose });
}

/** The smallest of `sizes` that is at least `length`. Padding to a few sizes keeps the number of graphs small. */
export function padToBucket(length: number, sizes: readonly number[]): number {
  expectArguments("padToBucket", arguments, 2);
  return attempt("padToBucket", () => {
    if (!Array.isArray(sizes) || sizes.length === 0) throw unexpected("sizes", "an array of integers", sizes);
    for (const size of sizes) expectInteger("each size", size, 0);
    expectInteger("length", length, 0, Math.max(...sizes));
    return Math.min(...sizes.filter((size) => size >= length));
  });
}
