import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cpu, expectFailure, runProgram, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { publishId, receiveId } from "../dist/idFile.js";
import { communicator } from "../dist/index.js";
import { placeOf } from "../dist/launcher.js";

test("the rank and size come from the options, else from the innermost launcher", () => {
  const slurm = { SLURM_PROCID: "5", SLURM_NTASKS: "8", SLURM_LOCALID: "1" };
  expect(placeOf({}, slurm)).toEqual({ rank: 5, size: 8, localRank: 1 });
  expect(placeOf({}, { ...slurm, OMPI_COMM_WORLD_RANK: "1", OMPI_COMM_WORLD_SIZE: "2" })).toEqual({
    rank: 1,
    size: 2,
    localRank: 1,
  });
  expect(placeOf({}, { ...slurm, RANK: "3", WORLD_SIZE: "4", LOCAL_RANK: "0" })).toEqual({
    rank: 3,
    size: 4,
    localRank: 0,
  });
  expect(placeOf({ rank: 0, size: 1 }, slurm)).toMatchObject({ rank: 0, size: 1 });
  expectFailure(() => placeOf({}, {}), "ERR_ARGUMENT", "torchrun");
  expectFailure(
    () => placeOf({}, { RANK: "4", WORLD_SIZE: "4" }),
    "ERR_ARGUMENT",
    "RANK must be an integer from 0 to 3",
  );
});

test("every rank gets the new id past an earlier run's files, and none is left", async () => {
  const folder = temporaryFolder();
  const path = join(folder, "id");
  const id = new Uint8Array(128).fill(7);
  writeFileSync(path, JSON.stringify({ id: "00".repeat(128), tokens: ["old", "older"] }));
  writeFileSync(`${path}.1`, '"old"');
  await expectFailure(receiveId(path, 2, performance.now() + 60), "ERR_COMMUNICATION", "rank 0 did not write");

  const receiving = Promise.all([1, 2].map((rank) => receiveId(path, rank, performance.now() + 20_000)));
  await publishId(path, id, 3, receiving);
  expect((await receiving).map((it) => [...it])).toEqual([[...id], [...id]]);
  expect(readdirSync(folder)).toEqual([]);
});

test("says what is wrong with the options", async () => {
  await expectFailure(communicator({ rank: 0, size: 1 }), "ERR_ARGUMENT", "communicator: give either id or idFile");
  await expectFailure(communicator({ id: new Uint8Array(3) }), "ERR_ARGUMENT", "the 128 bytes of uniqueId()");
  await expectFailure(
    communicator({ id: new Uint8Array(128), rank: 0, size: 1, device: cpu }),
    "ERR_DEVICE",
    "must be a GPU",
  );
});

test.skipIf(!existsSync(new URL("../lib/nccl.node", import.meta.url)))("a missing NCCL says how to get it", () => {
  const program = `import { uniqueId } from "${new URL("../dist/index.js", import.meta.url)}"; uniqueId();`;
  const { stderr } = runProgram(program, { WARPFUSE_NCCL: join(temporaryFolder(), "absent.so") });
  expect(stderr).toMatch(/uniqueId: NCCL does not load: .*conda-forge's nccl/);
});
