import { cpu, runnableConfigs } from "@warpfuse/testing";

export const ints = (device, values, shape = [values.length]) => device.tensor(values, shape, "int32");
export const range = (count, at = (i) => i) => Array.from({ length: count }, (_, i) => at(i));
export const boundsOf = (lengths) => range(lengths.length + 1, (n) => lengths.slice(0, n).reduce((a, b) => a + b, 0));

export const SMALL = { keyHeads: 1, heads: 2, keys: 16, values: 32 };
export const QWEN = { keyHeads: 4, heads: 12, keys: 128, values: 128 };

/** For the chunked form. Single rows stray further than the whole sequence of a head may. */
export const CLOSE = { out: { rowError: 0.03 }, state: { rowError: 0.03 } };

/** The same values on every device. */
export function tokens(device, count, { keyHeads, heads, keys, values }, seed) {
  const shapes = {
    q: [count, keyHeads, keys],
    k: [count, keyHeads, keys],
    v: [count, heads, values],
    a: [count, heads],
    b: [count, heads],
  };
  const random = Object.entries(shapes).map(([name, shape], i) => [
    name,
    cpu.randn(shape, "bfloat16", { seed: 8 * seed + i }).to(device),
  ]);
  const gates = { aLog: range(heads, (i) => (i % 3) - 3), dtBias: range(heads, (i) => 0.1 * (i % 5)) };
  const constants = Object.entries(gates).map(([name, it]) => [name, device.tensor(it, [heads], "float32")]);
  return Object.fromEntries([...random, ...constants]);
}

export function rowsOf({ aLog, dtBias, ...rest }, first, count) {
  return {
    aLog,
    dtBias,
    ...Object.fromEntries(Object.entries(rest).map(([name, it]) => [name, it.narrow(0, first, count)])),
  };
}

export function pool(device, slots, { heads, keys, values }, dtype = "float32", order = "values-fastest") {
  const random = cpu.randn([slots, heads, keys, values], dtype, { seed: 99, std: 0.25 });
  const layouts = {
    "values-fastest": () => device.empty(random.shape, dtype),
    "keys-fastest": () => device.empty([slots, heads, values, keys], dtype).permute(0, 1, 3, 2),
    strided: () => device.empty([slots, heads, keys, values + 1], dtype).narrow(3, 1, values),
  };
  return layouts[order]().copyFrom(random);
}

/** Every combination of the knobs that an operation accepts for these inputs. */
export function configsOf(op, inputs, knobs) {
  const all = knobs.reduce(
    (so, name) => so.flatMap((it) => op.knobs[name].values.map((value) => ({ ...it, [name]: value }))),
    [{}],
  );
  return runnableConfigs(op, { inputs }, all);
}
