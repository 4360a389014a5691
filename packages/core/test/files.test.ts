import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runProgram,
  temporaryFolder,
  valuesOf,
} from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { DTYPES, listTensors, loadTensors, saveTensors } from "../dist/index.js";
import { writeSafetensors } from "../dist/kit.js";

function fileOf(name, bytes) {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, bytes);
  return path;
}

function safetensors(header, data = []) {
  const json = Buffer.from(typeof header === "string" ? header : JSON.stringify(header));
  return Buffer.concat([Buffer.from(new BigUint64Array([BigInt(json.length)]).buffer), json, Buffer.from(data)]);
}

function npy(header, data, version = 1) {
  const length = Buffer.alloc(version === 1 ? 2 : 4);
  length.writeUInt16LE(header.length);
  const magic = Buffer.from([0x93, ...Buffer.from("NUMPY"), version, 0]);
  return Buffer.concat([magic, length, Buffer.from(header), Buffer.from(data)]);
}

const bytesAt = (start, end) => ({ dtype: "U8", shape: [end - start], data_offsets: [start, end] });

describeDevices("tensor files", (device) => {
  test("every dtype, a strided view, a scalar, an empty and a long tensor survive a round trip", async () => {
    const path = join(temporaryFolder(), "all.safetensors");
    const noise = device.randn([3, 5], "float32", { seed: 1, std: 50 });
    const tensors = {
      ...Object.fromEntries(DTYPES.map((dtype) => [dtype, noise.cast(dtype)])),
      transposed: noise.permute(1, 0),
      scalar: device.tensor([4], [], "int64"),
      empty: device.empty([0, 2], "float16"),
      long: device.randn([1_100_001], "float64", { seed: 2 }),
    };
    await saveTensors(path, tensors, { metadata: { note: "größe" } });
    const loaded = await loadTensors(path, { device });
    expect(loaded.metadata).toEqual({ note: "größe" });
    expect(Object.keys(loaded.tensors).sort()).toEqual(Object.keys(tensors).sort());
    for (const [name, tensor] of Object.entries(tensors)) await expectMatch(loaded.tensors[name], tensor, {}, name);
  });

  test.each([1, 2, 3])("npy version %i opens in big-endian Fortran order", async (version) => {
    const header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
    const path = fileOf("x.npy", npy(header, [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0], version));
    const { x } = (await loadTensors(path, { device })).tensors;
    expect([x.shape, await valuesOf(x)]).toEqual([
      [2, 3],
      [1, 2, 3, 4, 5, 256],
    ]);
  });
});

describe("loading", () => {
  const options = { device: cpu };

  test("names picks tensors, and a missing one is an error", async () => {
    const path = fileOf("a.safetensors", safetensors({ a: bytesAt(0, 1), b: bytesAt(1, 2) }, [1, 2]));
    for (const names of [["b"], (name) => name === "b"]) {
      expect(Object.keys((await loadTensors(path, { ...options, names })).tensors)).toEqual(["b"]);
    }
    await expectFailure(loadTensors(path, { ...options, names: ["c"] }), "ERR_ARGUMENT", 'no tensor named "c"');
  });

  test("__proto__ is just a tensor", async () => {
    const path = fileOf("a.safetensors", safetensors(`{"__proto__":${JSON.stringify(bytesAt(0, 1))}}`, [7]));
    await saveTensors(path, (await loadTensors(path, options)).tensors);
    const [[name, tensor]] = Object.entries((await loadTensors(path, options)).tensors);
    expect([name, await valuesOf(tensor)]).toEqual(["__proto__", [7]]);
  });

  test("an index joins its shards, and opens only those needed", async () => {
    const weight_map = { a: "one.safetensors", b: "sub/two.safetensors", c: "absent.safetensors" };
    const index = fileOf("m.safetensors.index.json", `\uFEFF${JSON.stringify({ weight_map })}\r\n`);
    mkdirSync(join(dirname(index), "sub"));
    writeFileSync(join(dirname(index), weight_map.a), safetensors({ a: bytesAt(0, 1) }, [1]));
    writeFileSync(join(dirname(index), weight_map.b), safetensors({ b: bytesAt(0, 1) }, [2]));
    const { a, b } = (await loadTensors(index, { ...options, names: ["a", "b"] })).tensors;
    expect([await valuesOf(a), await valuesOf(b)]).toEqual([[1], [2]]);
    await expectFailure(loadTensors(index, options), "ERR_FILE", "absent.safetensors: no such file");
  });

  test.each(["../x.safetensors", "/x.safetensors", "a/../../x.safetensors"])("an index cannot name %s", (shard) => {
    const index = fileOf("m.safetensors.index.json", JSON.stringify({ weight_map: { a: shard } }));
    return expectFailure(loadTensors(index, options), "ERR_FORMAT", "not a path inside the index's folder");
  });

  test.each([
    ["is truncated", Buffer.alloc(0)],
    ["is truncated", safetensors({ a: bytesAt(0, 4) }).subarray(0, 20)],
    ["out of range of 3 data bytes; the file is truncated", safetensors({ a: bytesAt(0, 4) }, [1, 2, 3])],
    ['"a" and "b" overlap', safetensors({ a: bytesAt(0, 2), b: bytesAt(1, 3) }, [1, 2, 3])],
    ["needs 3 bytes", safetensors({ a: { ...bytesAt(0, 2), shape: [3] } }, [1, 2, 3])],
    ["shape must hold integers", safetensors({ a: { ...bytesAt(0, 0), shape: [-1, 0] } })],
    ['unsupported dtype "C64"', safetensors({ a: { ...bytesAt(0, 0), dtype: "C64" } })],
    ["not valid JSON", safetensors("{]")],
    ["above the limit of 65536", safetensors({ ["x".repeat(2 ** 21)]: bytesAt(0, 0) })],
    ["above the limit of 100 MB", Buffer.from(new BigUint64Array([100_000_001n, 0n]).buffer)],
    ["Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"],
    ["PyTorch pickle", "PK\x03\x04\0\0\x08\x08archive/data.pkl"],
    ["PyTorch pickle", Buffer.from([0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, 0x9c, 0x46, 0xf9])],
    ['dtype "|O"', npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", [])],
    ["is truncated", npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", [0, 0, 0, 0])],
  ])("a bad file is named for what it is: %s", (cause, bytes) => {
    return expectFailure(loadTensors(fileOf("bad", bytes), options), "ERR_FORMAT", cause);
  });

  test("a dtype that no tensor can hold blocks only those who ask for it", async () => {
    const path = fileOf(
      "a",
      safetensors({ a: bytesAt(0, 1), b: { ...bytesAt(1, 2), dtype: "F4", shape: [2] } }, [7, 0]),
    );
    expect(await valuesOf((await loadTensors(path, { ...options, names: ["a"] })).tensors.a)).toEqual([7]);
    expect((await listTensors(path)).unreadable).toMatchObject([{ name: "b", dtype: "F4", shape: [2] }]);
    await expectFailure(loadTensors(path, options), "ERR_FORMAT", '"b" has the unsupported dtype "F4"');
  });

  const one = (value) => safetensors({ a: bytesAt(0, 1) }, [value]);
  const index = JSON.stringify({ weight_map: { a: "m-1-of-2.safetensors" } });
  function folderOf(files) {
    const folder = temporaryFolder();
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
    return folder;
  }

  test.each([
    { "flux.safetensors": one(1), "._flux.safetensors": "" },
    { "model.safetensors": one(1), "adapter.safetensors": one(2) },
    { "m-1-of-2.safetensors": one(1), "m.safetensors.index.JSON": index, "config.json": "{" },
  ])("a model's folder stands for its weights: %#", async (files) => {
    expect(await valuesOf((await loadTensors(folderOf(files), options)).tensors.a)).toEqual([1]);
  });

  test.each([
    ["give one of them", { "a.safetensors": one(1), "b.safetensors": one(2) }],
    ["but not their index", { "m-1-of-2.safetensors": one(1) }],
    ["GGUF", { "m.gguf": "" }],
    ["holds no safetensors file", {}],
  ])("a folder without one clear checkpoint is refused: %s", (message, files) => {
    return expectFailure(loadTensors(folderOf(files), options), "ERR_FILE", message);
  });

  test.each([
    ['{\n  "a": 1,\n}', "a trailing comma before the } at line 3, column 1"],
    ['{"a": [1,]}', "a trailing comma before the ] at line 1, column 10"],
    ['{"a":\n NaN}', "unexpected text at line 2, column 2"],
    ['{"a": ', "it ends early"],
    ["", "it is empty"],
    ["version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"],
  ])("the JSON %j gets its cause and position", (text, message) => {
    return expectFailure(loadTensors(fileOf("m.index.json", text), options), "ERR_FORMAT", message);
  });

  test("a header whose length looks like a pickle's first bytes opens", async () => {
    const path = fileOf("a.safetensors", safetensors(JSON.stringify({ a: bytesAt(0, 1) }).padEnd(0x280), [7]));
    expect(await valuesOf((await loadTensors(path, options)).tensors.a)).toEqual([7]);
  });
});

test("a failed save leaves the old file whole, and nothing else", async () => {
  const path = fileOf("a.safetensors", "old");
  const entries = ["a", "b"].map((name) => ({ name, dtype: "int8", shape: [1] }));
  const produce = ({ name }) => cpu.zeros(name === "a" ? [1] : [-1], "int8");
  await expectFailure(writeSafetensors(path, entries, {}, produce), "ERR_SHAPE", "shape must hold");
  expect([readFileSync(path, "utf8"), readdirSync(dirname(path))]).toEqual(["old", ["a.safetensors"]]);
  await expectFailure(saveTensors(join(path, "x"), {}), "ERR_FILE", "not a directory");
});

test("what would be saved as nothing is refused, and the file stays", async () => {
  const path = fileOf("a.safetensors", "old");
  const tensors = { a: cpu.zeros([1], "int8") };
  for (const it of [Promise.resolve(tensors), new Map(Object.entries(tensors)), new Set([tensors.a])])
    await expectFailure(saveTensors(path, it), "ERR_ARGUMENT", "an object of named tensors");
  await expectFailure(saveTensors(path, tensors, { metadata: Promise.resolve({}) }), "ERR_ARGUMENT", "metadata");
  expect(readFileSync(path, "utf8")).toBe("old");
});

test.each(["a.npy", "a.NPZ", "a.safetensors.index.json", "a.pt"])("safetensors is not saved as %s", (name) => {
  return expectFailure(saveTensors(join(temporaryFolder(), name), {}), "ERR_ARGUMENT", "names another format");
});

test("the next save removes what a killed one left", async () => {
  const path = fileOf("a.safetensors", "old");
  const { signal } = runProgram(`
    const { writeAtomically } = await import("${new URL("../dist/kit.js", import.meta.url)}");
    const interrupted = () => new Promise((done) => process.kill(process.pid, "SIGINT") && setTimeout(done, 40000));
    await writeAtomically(${JSON.stringify(path)}, interrupted);`);
  expect([signal, readdirSync(dirname(path)).length]).toEqual(["SIGINT", 2]);
  await saveTensors(path, {});
  expect(readdirSync(dirname(path))).toEqual(["a.safetensors"]);
});

describeGpu("large files", (gpu) => {
  test("a tensor above 4 GiB loads to its last byte [large]", async () => {
    const size = 2 ** 32 + 16;
    const header = safetensors({ big: bytesAt(0, size) });
    const path = fileOf("big.safetensors", header);
    truncateSync(path, header.length + size - 2);
    writeFileSync(path, Buffer.from([8, 9]), { flag: "a" });
    using big = (await loadTensors(path, { device: gpu })).tensors.big;
    expect(await valuesOf(big.narrow(0, -3, 3))).toEqual([0, 8, 9]);
  });
});
