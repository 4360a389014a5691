import { Device, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { attempt, expectArguments, expectInteger, expectKeys, unexpected } from "@warpfuse/core/kit";
import { type RopeScaling, readRopeScaling } from "./readRopeScaling.ts";

/** Each token's angle for each pair of columns: `[S, size / 2]`. */
export interface RopeTable {
  readonly cos: Tensor<"float32">;
  readonly sin: Tensor<"float32">;
}

export interface RopeTableOptions {
  /** The columns that each coordinate of a position turns: `[64]` for DeepSeek, `[16, 56, 56]` for Flux. */
  readonly axes: readonly number[];
  /** Default: the `rope_theta` of `ropeScaling`, else 10000. */
  readonly theta?: number;
  /** The config's `rope_scaling` or `rope_parameters`, for one axis: `default`, `linear`, `llama3` or `yarn`. */
  readonly ropeScaling?: RopeScaling | null;
}

type Position = number | readonly number[];

const [MOST_AXIS, MOST_ANGLES] = [2 ** 16, 2 ** 28];

/** Each axis's frequencies, and what multiplies the table. */
function readOptions(options: RopeTableOptions): { frequencies: Float64Array[]; gain: number } {
  expectKeys("options", options as unknown, ["axes", "theta", "ropeScaling"]);
  const stretch = readRopeScaling(options.ropeScaling);
  const { axes, theta = stretch.theta ?? 10_000 } = options;
  if (!Array.isArray(axes) || axes.some((it) => expectInteger("each axis", it, 0, MOST_AXIS) % 2))
    throw unexpected("axes", "even sizes", axes);
  if (options.ropeScaling && axes.length !== 1) throw unexpected("with ropeScaling, axes", "one size", axes);
  if (!(Number.isFinite(theta) && theta > 0)) throw unexpected("theta", "positive", theta);
  if (theta !== (stretch.theta ?? theta))
    throw unexpected("theta", `ropeScaling's rope_theta of ${stretch.theta}`, theta);
  const plain = (size: number): number[] => Array.from({ length: size / 2 }, (_, i) => theta ** ((-2 * i) / size));
  return {
    frequencies: axes.map((size) => Float64Array.from(stretch.frequencies(plain(size), theta))),
    gain: stretch.gain,
  };
}

function fill(
  cos: Float32Array,
  sin: Float32Array,
  positions: readonly Position[],
  frequencies: Float64Array[],
  gain: number,
): void {
  // An image repeats each coordinate along a whole row or column.
  const firstPlaces = frequencies.map(() => new Map<number, number>());
  let at = 0;
  for (const position of positions) {
    const coordinates = Array.isArray(position) ? position : [position];
    if (coordinates.length !== frequencies.length || coordinates.findIndex((it) => !Number.isFinite(it)) >= 0)
      throw unexpected("each position", `${frequencies.length} numbers`, position);
    for (let axis = 0; axis < frequencies.length; axis++) {
      const [coordinate, ofAxis] = [coordinates[axis], frequencies[axis]];
      const first = firstPlaces[axis].get(coordinate);
      if (first === undefined) {
        if (frequencies.length > 1) firstPlaces[axis].set(coordinate, at);
        for (let i = 0; i < ofAxis.length; i++) {
          cos[at + i] = gain * Math.cos(coordinate * ofAxis[i]);
          sin[at + i] = gain * Math.sin(coordinate * ofAxis[i]);
        }
      } else for (const table of [cos, sin]) table.copyWithin(at, first, first + ofAxis.length);
      at += ofAxis.length;
    }
  }
}

/** The table for tokens at `positions`, each a number or one number for each axis. */
export function ropeTable(
  device: Device,
  positions: readonly (number | readonly number[])[],
  options: RopeTableOptions,
): RopeTable {
  expectArguments("ropeTable", arguments, 3);
  return attempt("ropeTable", () => {
    if (!(device instanceof Device)) throw unexpected("device", "a device", device);
    const { frequencies, gain } = readOptions(options);
    if (!Array.isArray(positions)) throw unexpected("positions", "an array", positions);
    const shape = [positions.length, frequencies.reduce((sum, it) => sum + it.length, 0)];
    const count = shape[0] * shape[1];
    if (count > MOST_ANGLES)
      throw new WarpfuseError(
        "ERR_SHAPE",
        `a table holds at most 2^28 angles, but ${shape.join(" x ")} were asked for`,
      );
    const [cos, sin] = [new Float32Array(count), new Float32Array(count)];
    fill(cos, sin, positions, frequencies, gain);
    return scope(() => ({
      cos: device.fromBytes(cos, shape, "float32"),
      sin: device.fromBytes(sin, shape, "float32"),
    }));
  });
}
