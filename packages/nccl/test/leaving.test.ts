import { isCapturing, waitWatchers } from "@warpfuse/core/kit";
import { cpu, expectFailure } from "@warpfuse/testing";
import { afterEach, expect, test, vi } from "vitest";
import { ENDED, IN_PROGRESS, SUCCESS } from "../dist/binding.js";
import { Communicator } from "../dist/Communicator.js";
import { Connection } from "../dist/Connection.js";

const REMOTE_ERROR = 6;
const CALL = { source: 0, target: 0, count: 1, type: 0 };

/** A communicator over a scripted NCCL. `polls` are the statuses to come, and `ends` lists how NCCL was left. */
async function joined(overrides = {}, limit = 60_000) {
  const polls: number[] = [];
  const ends: string[] = [];
  const noting = (name: string) => () => {
    ends.push(isCapturing(cpu) ? `${name} in a capture` : polls.length > 0 ? `${name} while busy` : name);
  };
  const nccl = {
    join: () => ({ status: SUCCESS, handle: {} }),
    poll: () => polls.shift() ?? SUCCESS,
    collective: () => SUCCESS,
    explain: () => "remote error",
    abort: noting("abort"),
    destroy: noting("destroy"),
    isOver: () => true,
    finalize() {
      ends.push("finalize");
      return IN_PROGRESS;
    },
    ...overrides,
  };
  const place = { rank: 0, size: 2, localRank: 0 };
  const connection = new Connection(nccl, cpu, new Uint8Array(128), place, limit);
  await connection.established();
  return { group: new Communicator(connection, cpu, place), connection, nccl, polls, ends };
}

const warnings = () => vi.spyOn(process, "emitWarning").mockImplementation(() => {}).mock.calls;

afterEach(() => {
  vi.restoreAllMocks();
  expect(waitWatchers.size).toBe(0);
});

test("a healthy communicator is flushed, once, before it is destroyed", async () => {
  const { group, connection, polls, ends } = await joined();
  const graph = cpu.capture(() => connection.run("ncclAllReduce", CALL));
  polls.push(IN_PROGRESS, IN_PROGRESS, SUCCESS);
  await Promise.race([group.dispose(), group.dispose()]);
  expect(ends).toEqual(["finalize", "destroy"]);
  expectFailure(() => graph.replay(), "ERR_DISPOSED", "the graph is disposed");
  expectFailure(() => connection.run("ncclAllReduce", CALL), "ERR_DISPOSED", "the communicator is disposed");
});

test.each([
  [REMOTE_ERROR, "a rank failed"],
  [IN_PROGRESS, "not every rank answered"],
])("a flush that stays at status %i is aborted, with a warning", async (status, message) => {
  const { group, nccl, ends } = await joined({}, 500);
  const warned = warnings();
  nccl.poll = () => status;
  await group.dispose();
  expect(ends).toEqual(["finalize", "abort"]);
  expect(warned[0][0]).toContain(`last sends may be lost: ${message}`);
});

test("ranks that never leave hold up a dispose only until the time limit", async () => {
  const { group } = await joined({ finalize: () => SUCCESS, isOver: () => false }, 500);
  const warned = warnings();
  await group.dispose();
  expect(warned[0][0]).toContain("did not leave within 0.5 s");
});

test("a collective that fails inside a capture throws, and NCCL is aborted after the capture", async () => {
  const { group, connection, ends } = await joined({ collective: () => REMOTE_ERROR });
  const run = () => connection.run("ncclAllReduce", CALL);
  expectFailure(() => cpu.capture(run), "ERR_COMMUNICATION", "a rank failed");
  expectFailure(run, "ERR_COMMUNICATION", "a rank failed");
  await group.dispose();
  expect(ends).toEqual(["abort"]);
});

test("once the watchdog has aborted, every wait fails, and the graphs that keep the abort waiting go", async () => {
  const { group, connection, nccl } = await joined();
  const graph = cpu.capture(() => connection.run("ncclAllReduce", CALL));
  nccl.poll = () => ENDED;
  const wait = () => {
    for (const watcher of waitWatchers) watcher(0);
  };
  expectFailure(wait, "ERR_COMMUNICATION", "not every rank answered within 60 s");
  expectFailure(wait, "ERR_COMMUNICATION", "not every rank answered within 60 s");
  expectFailure(() => graph.replay(), "ERR_DISPOSED", "the graph is disposed");
  await group.dispose();
});

test("an abort starts before the graphs are disposed, and is waited for after", async () => {
  const order: string[] = [];
  const { connection } = await joined({ abort: () => order.push("abort"), isOver: () => order.push("over?") > 3 });
  const graph = cpu.capture(() => connection.run("ncclAllReduce", CALL));
  vi.spyOn(graph, "dispose").mockImplementation(() => void order.push("dispose"));
  connection.close();
  expect(order).toEqual(["abort", "dispose", "over?", "over?"]);
});
