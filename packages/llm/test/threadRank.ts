// A thread that plays ranks for ranks.test.ts. Its collectives are operations on shared memory, so that the CPU's
// graphs replay them.
import { parentPort } from "node:worker_threads";
import { defineOp, device } from "@warpfuse/core";
import { chatOnRanks, constrainOnRanks, scoreOnRanks, seeOnRanks } from "./rankProgram.ts";

function sumOf([first, ...others]) {
  const sum = first.slice();
  for (const part of others) for (let i = 0; i < sum.length; i++) sum[i] += part[i];
  return sum;
}

function joined(parts) {
  const all = new Float64Array(parts.length * parts[0].length);
  for (const [rank, part] of parts.entries()) all.set(part, rank * part.length);
  return all;
}

function groupOf(rank, size, shared) {
  const arrivals = new Int32Array(shared, 0, 1);
  const boxes = new Float64Array(shared, 8);
  const room = Math.floor(boxes.length / size);
  let meetings = 0;

  function meet() {
    const all = size * ++meetings;
    Atomics.add(arrivals, 0, 1);
    Atomics.notify(arrivals, 0);
    for (let seen = Atomics.load(arrivals, 0); seen < all; seen = Atomics.load(arrivals, 0)) {
      if (Atomics.wait(arrivals, 0, seen, 60_000) === "timed-out") throw new Error("a rank did not come");
    }
  }

  function collective(combine, copies = 1) {
    const op = defineOp({
      name: "collective",
      options: {},
      knobs: {},
      inputs: { x: { dtypes: ["bfloat16", "float32", "float64", "int32", "uint8"] } },
      check: ({ x }) => ({ out: { dtype: x.dtype, shape: x.shape.with(0, copies * x.shape[0]) } }),
      reference({ inputs: { x }, results: { out } }) {
        const own = x.read();
        boxes.set(own, rank * room);
        meet();
        out.write(combine(Array.from({ length: size }, (_, r) => boxes.subarray(r * room, r * room + own.length))));
        meet();
      },
    });
    return (x) => op({ x });
  }

  return {
    rank,
    size,
    device: device("cpu"),
    allReduce: collective(sumOf),
    allGather: collective(joined, size),
    broadcast: collective(([first]) => first),
  };
}

async function play({ rank, size, shared, options }) {
  const group = groupOf(rank, size, shared);
  if (options.seenCase) await seeOnRanks(group, options);
  else if (options.want) await scoreOnRanks(group, options);
  else await (options.isConstrained ? constrainOnRanks(group) : chatOnRanks(group, options));
}

parentPort.on("message", (job) => {
  if (job === "end") return parentPort.close();
  play(job).then(
    () => parentPort.postMessage(0),
    ({ message }) => parentPort.postMessage(message),
  );
});
