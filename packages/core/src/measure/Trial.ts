import type { Problem, Tensors } from "../op/OpDefinition.ts";
import { plainReference } from "../op/plainReference.ts";
import type { Device } from "../runtime/Device.ts";
import { device as deviceNamed } from "../runtime/devices.ts";
import { scope } from "../tensor/scope.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { mismatch } from "./compare.ts";
import { coldSetCount, timeCalls, timeSustained } from "./timeCalls.ts";
import { type Arguments, callForResults, type Workload } from "./Workload.ts";

export function disposeAll(tensors: Tensors): void {
  for (const tensor of Object.values(tensors)) tensor.dispose();
}

export function mapTensors(tensors: Tensors, change: (tensor: Tensor, name: string) => Tensor): Tensors {
  return Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, change(tensor, name)]));
}

/** Results in the form that `options.out` takes. */
export function asOut(results: Tensors): Tensor | Tensors {
  return Object.keys(results).join() === "out" ? results.out : results;
}

/** Fills a tensor with a value that no result is likely to hold, so that an unwritten element shows. */
export function poison(tensor: Tensor): Tensor {
  return tensor.fill(tensor.dtype.includes("float") ? NaN : 123);
}

/** One problem of a workload, ready to be checked and timed. It holds enough input sets to defeat the L2 cache. */
export class Trial implements Disposable {
  readonly #device: Device;
  readonly #workload: Workload;
  readonly #problem: Problem;
  readonly #sets: { call: Arguments; results: Tensors }[] = [];

  constructor(device: Device, workload: Workload, problem: Problem) {
    this.#device = device;
    this.#workload = workload;
    this.#problem = problem;
    const count = device.kind === "cpu" ? 1 : coldSetCount((workload.footprint ?? workload.bytes)(problem));
    this.#sets = scope(() =>
      Array.from({ length: count }, (_, seed) => {
        const call = scope(() => workload.make(device, problem, 100 * seed));
        return { call, results: callForResults(workload.op, call) };
      }),
    );
  }

  #run(set: number, config?: object): void {
    const { call, results } = this.#sets[set];
    const options = { ...call.options, out: asOut(results), ...(config && { config }) };
    disposeAll(callForResults(this.#workload.op, { inputs: call.inputs, options }));
  }

  /** A result without the columns that an input occupies. */
  #writtenPart({ inputs }: Arguments, name: string, result: Tensor): Tensor {
    const input = inputs[this.#workload.op.definition.inPlace?.[name] ?? ""];
    const taken = input?.region.address === result.region.address ? (input.shape.at(-1) as number) : 0;
    return result.narrow(-1, taken, (result.shape.at(-1) as number) - taken);
  }

  /** Runs one call into poisoned results, and says how it differs from the CPU reference, if it does. */
  async check(config?: object): Promise<string | undefined> {
    const [{ call, results }] = this.#sets;
    const op = plainReference(this.#workload.op);
    const comparisons = scope(() => {
      const excerpts = this.#workload.excerpts(call, this.#problem).map((excerpt) => {
        const inputs = mapTensors(excerpt.inputs, (tensor) => tensor.to(deviceNamed("cpu")));
        return { ...excerpt, wanted: { ...inputs, ...callForResults(op, { inputs, options: excerpt.options }) } };
      });
      for (const [name, result] of Object.entries(results)) poison(this.#writtenPart(call, name, result));
      this.#run(0, config);
      return excerpts.flatMap(({ pick, wanted, tolerances }) =>
        Object.entries(pick({ ...call.inputs, ...results })).map(([name, got]) => {
          return { name, got: got.contiguous(), want: wanted[name], tolerance: tolerances?.[name] };
        }),
      );
    });
    let fault: string | undefined;
    for (const { name, got, want, tolerance } of comparisons) {
      const difference = await mismatch(got, want, tolerance);
      if (difference) fault ??= `${name}: ${difference}`;
      disposeAll({ got, want });
    }
    return fault;
  }

  /** Microseconds per call; on a GPU, in short bursts or under sustained load. */
  async time(config?: object, isSustained = false): Promise<number> {
    const calls = this.#sets.map((_, set) => () => this.#run(set, config));
    if (this.#device.kind === "cuda") return (isSustained ? timeSustained : timeCalls)(this.#device, calls);
    const start = performance.now();
    calls[0]();
    return 1000 * (performance.now() - start);
  }

  [Symbol.dispose](): void {
    for (const { call, results } of this.#sets) {
      const out = call.options?.out ?? {};
      for (const tensors of [call.inputs, results, out instanceof Tensor ? { out } : (out as Tensors)])
        disposeAll(tensors);
    }
  }
}
