import { callSynchronously } from "../expectations.ts";
import type { Recording } from "../runtime/Backend.ts";
import { openDevices } from "../runtime/devices.ts";
import { Storage } from "../runtime/Storage.ts";
import { expectArguments } from "../surplusArguments.ts";
import { scope, scopedHandles, unscoped } from "../tensor/scope.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { copyLeaves, copyOf, differences, leavesOf, mapTree, signatureOf, tensorsOf } from "./trees.ts";

/**
 * The capture's live handles will be disposed long before a replay, but their memory is the graph's, and holds their
 * values whenever a replay reaches this point. The function that this gives lends it to them while `action` runs.
 */
function lender(): (action: () => void) => void {
  const handles = scopedHandles().filter((it): it is Tensor => it instanceof Tensor && !it.isDisposed);
  const owners = handles.map(({ storage }) => storage);
  const storages = handles.map((handle) => Storage.borrowed(handle.use().block));
  return (action) => {
    const revived = handles.filter((handle, i) => handle.revive(storages[i]));
    try {
      action();
    } finally {
      for (const handle of revived) handle.dispose();
      for (const [i, lent] of storages.entries()) {
        owners[i].writes += lent.writes;
        lent.writes = 0;
      }
    }
  };
}

function callOnReplay<T>(fn: () => T): T {
  try {
    return callSynchronously("eager", fn);
  } catch (error) {
    if (!(error instanceof WarpfuseError && error.code === "ERR_DISPOSED")) throw error;
    const advice =
      "A replay sees each variable's last value, so in place of x = eager(() => f(x)), copy x to a const first";
    throw new WarpfuseError("ERR_DISPOSED", `eager: ${error.message}. ${advice}`, { cause: error });
  }
}

/** Rehearses `fn` to learn what it returns, and gives fixed buffers for that, with the step that fills them. */
function prepareBreak<T>(fn: () => T): { buffers: T; step: Recording } {
  const rehearsed = unscoped(() => scope(() => mapTree(callSynchronously("eager", fn), (it) => it.alias())));
  const signature = signatureOf(leavesOf(rehearsed, "its result"));
  const filled = mapTree(rehearsed, ({ device, shape, dtype }) => device.empty(shape, dtype));
  for (const tensor of tensorsOf(rehearsed)) tensor.dispose();

  // The step gets handles that are not lent, so a function that reads its own result fails on replay.
  const targets = tensorsOf(filled);
  const lend = lender();
  const buffers = mapTree(filled, (it) => it.alias());
  function run(): void {
    const leaves = leavesOf(callOnReplay(fn), "its result");
    const changes = differences(signatureOf(leaves), signature);
    if (changes.length > 0)
      throw new WarpfuseError("ERR_CAPTURE", `eager: the graph is fixed, but ${changes.join(", and ")}`);
    copyLeaves(targets, leaves);
  }
  for (const tensor of targets) tensor.dispose();
  return { buffers, step: { launch: () => lend(() => scope(run)), destroy() {} } };
}

/**
 * Inside a `graphed` function: ends a graph segment, runs `fn` on every replay, and starts the next segment.
 * Warm-up calls `fn` once, to learn its result's shapes; none of its tensor work runs then. Elsewhere it calls `fn` at
 * once. Either way, the tensors that it gives are copies.
 */
export function eager<T>(fn: () => T): T {
  expectArguments("eager", arguments, 1);
  const runtime = [...openDevices()].find((device) => device.runtime.current.captured)?.runtime;
  if (!runtime || runtime.current.isRehearsing) return scope(() => copyOf(callSynchronously("eager", fn)));
  if (!runtime.current.split) runtime.refuseInCapture("eager, outside graphed,");
  let buffers: T | undefined;
  runtime.current.split?.(() => {
    const prepared = prepareBreak(fn);
    buffers = prepared.buffers;
    return prepared.step;
  });
  return buffers as T;
}
