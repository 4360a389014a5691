import { checkWeights, type LoadWeightsOptions, loadedBytes, loadWeights, type WeightSource } from "@warpfuse/layers";
import { qwen3TowerTable } from "@warpfuse/vision";
import type { Vision } from "../models/Vision.ts";
import { Tower, type TowerCapacity } from "./Tower.ts";

/** A tower whose tensors match its config. */
export interface CheckedTower {
  readonly vision: Vision;
  /** On the device. It keeps the format in which it is stored, whatever the text model is quantised to. */
  readonly weightBytes: number;
  load(capacity: TowerCapacity, options: Pick<LoadWeightsOptions, "device" | "signal" | "onProgress">): Promise<Tower>;
}

const OF_TEXT = /^(?!.*\bvisual\.)|\.inv_freq$/;

export async function checkTower(vision: Vision, source: WeightSource): Promise<CheckedTower> {
  const table = qwen3TowerTable(vision.tower, [...source.headers.keys()]);
  const stored = await checkWeights(table, source, OF_TEXT);
  return {
    vision,
    weightBytes: loadedBytes(table, undefined, stored),
    async load(capacity, options) {
      const processor = { ...vision.processor, most: capacity.picturePixels };
      return new Tower({ ...vision, processor }, await loadWeights(table, source, options), capacity);
    },
  };
}
