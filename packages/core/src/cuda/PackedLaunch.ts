import type { Gpu } from "./Driver.ts";
import type { KernelModule } from "./KernelModule.ts";
import type { Launch } from "./Launch.ts";
import { type AddressSite, packParams } from "./packParams.ts";

/** The size of LaunchHeader in native/launches.h. */
const HEADER_BYTES = 64;

/** A launch whose every byte is ready but for the operands' addresses. */
export class PackedLaunch {
  readonly #gpu: Gpu;
  readonly #record: ArrayBuffer;
  readonly #params: DataView;
  readonly #sites: readonly AddressSite[];
  /** The address that each site holds now. */
  readonly #packed: number[] = [];

  constructor(gpu: Gpu, module: KernelModule, launch: Launch) {
    const description = module.describe(launch.kernel);
    const { threads = description.threads, sharedBytes = description.sharedBytes, clusterSize = 1, grid } = launch;
    const { handle, blocksPerSm, startsEarly } = module.load(launch.kernel, gpu.ordinal, { threads, sharedBytes });
    const [x, y = 1, z = 1] =
      "waves" in grid ? [Math.min(grid.atMost, grid.waves * blocksPerSm * gpu.info.smCount)] : grid;

    this.#gpu = gpu;
    this.#record = new ArrayBuffer(HEADER_BYTES + description.params.bytes);
    new DataView(this.#record).setBigUint64(0, BigInt(handle), true);
    new Uint32Array(this.#record, 8, 7).set([x, y, z, threads, sharedBytes, clusterSize, Number(startsEarly)]);
    this.#params = new DataView(this.#record, HEADER_BYTES);
    this.#sites = packParams(this.#params, description.params, launch.params);
  }

  /** `addresses` holds one entry for each operand slot. */
  run(stream: number, addresses: readonly number[]): void {
    const { driver, ordinal } = this.#gpu;
    for (let i = 0; i < this.#sites.length; i++) {
      const { offset, operand, fields } = this.#sites[i];
      const address = addresses[operand.slot] + operand.byteOffset;
      if (address === this.#packed[i]) continue;
      if (fields) {
        const unlessEncoded = this.#packed[i] === undefined ? fields : undefined;
        driver.setTensorMap(ordinal, this.#record, HEADER_BYTES + offset, address, unlessEncoded);
      } else {
        this.#params.setUint32(offset, address >>> 0, true);
        this.#params.setUint32(offset + 4, (address / 2 ** 32) >>> 0, true);
      }
      this.#packed[i] = address;
    }
    driver.launch(ordinal, stream, this.#record);
  }
}
