import { ceilDiv, type Launch, type Operand, type Planner, type Program, roundUp, TensorMap } from "@warpfuse/core/kit";
import { describeGemm, type Gemm, planTiles, portableTilesLaunch, wholeVectors } from "#gemm-kit";

export const GEOMETRY = {
  none: { stride: 1, padding: 1, doubles: 0 },
  up: { stride: 1, padding: 1, doubles: 1 },
  down: { stride: 2, padding: 0, doubles: 0 },
};

type Resample = keyof typeof GEOMETRY;
type Operands = Readonly<Record<"x" | "weight" | "out", Operand> & Record<"bias" | "residual", Operand | undefined>>;

/** The filter's side, and where its first tap lies from the result's pixel. */
type Taps = Readonly<Record<"side" | "top" | "left", number>>;

// As in conv_hopper.cu.
const PATCH_HEIGHT = 8;
const PATCH_WIDTH = 16;
const STEP_CHANNELS = 64;
const BAND = 8;

/** The filters stand in for the patches, which have their depth and are never read as a matrix. */
function gemmOf({ weight, bias, residual, out }: Operands, planner: Planner): Gemm {
  return describeGemm({ a: weight, weights: [{ weight, bias }], out, residual, activation: "none" }, planner);
}

function portableLaunch(operands: Operands, resample: Resample, planner: Planner): Launch {
  const { x, out } = operands;
  const geometry = GEOMETRY[resample];
  const [height, width] = x.shape.map((it) => it << geometry.doubles);
  const { params: product, ...launch } = portableTilesLaunch(
    "conv3x3.portable",
    gemmOf(operands, planner),
    { band: BAND, width: 128 },
    planner,
  );
  const image = { pixels: x, height, width, channels: x.shape[2], outWidth: out.shape[1], ...geometry };
  return { ...launch, params: { product, image } };
}

function hopperLaunch(operands: Operands, taps: Taps, planner: Planner): Launch {
  const { x, out } = operands;
  const [height, width, channels] = x.shape;
  const across = ceilDiv(width, PATCH_WIDTH);
  const paddedChannels = roundUp(channels, STEP_CHANNELS);
  const sizes = { rows: across * PATCH_WIDTH * roundUp(height, PATCH_HEIGHT), depth: taps.side ** 2 * paddedChannels };
  const maps = { a: new TensorMap(x, [PATCH_HEIGHT, PATCH_WIDTH]), out: new TensorMap(out, [1, PATCH_WIDTH]) };
  const tileKernels = { kernel: "conv3x3.hopper", tiles: ["128x256", "128x128"] as const, maps };
  const [launch] = planTiles({ ...gemmOf(operands, planner), ...sizes }, tileKernels, {}, planner).launches;
  const patches = { height, width, across, channels, paddedChannels, ...taps };
  return { ...launch, params: { gemm: launch.params, patches } };
}

/** Four convolutions of 2 x 2 on the image as it is, each for one pixel of every four: 4/9 of the arithmetic. */
function upsamplingLaunches(operands: Operands, planner: Planner): Launch[] {
  const { x, weight: filters, out } = operands;
  const [height, width, channels] = x.shape;
  const [outputs] = filters.shape;
  const folded = planner.scratch("folded filters", [4, outputs, 4 * channels], "bfloat16");
  const inFours = out.reshaped([height, 2, width, 2, outputs]) as Operand;
  const places = [0, 1, 2, 3].map((place) => {
    const down = place >> 1;
    const right = place & 1;
    const own = {
      weight: folded.narrow(0, place, 1).asMatrix() as Operand,
      out: inFours.narrow(1, down, 1).narrow(3, right, 1).reshaped([height, width, outputs]) as Operand,
    };
    return hopperLaunch({ ...operands, ...own }, { side: 2, top: down - 1, left: right - 1 }, planner);
  });
  return [{ kernel: "conv3x3.fold", grid: [outputs, 16], params: { filters, folded, channels } }, ...places];
}

export function planConv(given: Operands, resample: Resample, planner: Planner): Program<Record<never, never>> {
  const [outputs, , , channels] = given.weight.shape;
  const asRows = (it: Operand): Operand | false | undefined =>
    it.hasAlignedRows() && it.reshaped([outputs, 9 * channels]);
  const operands = {
    ...given,
    x: planner.alignedRows(given.x),
    weight: planner.require(given.weight, "dense, aligned filters", asRows),
  };
  if (!planner.isHopper || resample === "down" || (resample === "up" && given.residual)) {
    const reason = planner.isHopper ? "its pixels are not a box of the image" : "this GPU has no wgmma";
    return { name: "portable", reason, config: {}, launches: [portableLaunch(operands, resample, planner)] };
  }
  const boxed = { ...operands, out: wholeVectors(given.out, planner).reshaped(given.out.shape) as Operand };
  const launches =
    resample === "up"
      ? upsamplingLaunches(boxed, planner)
      : [hopperLaunch(boxed, { side: 3, top: -1, left: -1 }, planner)];
  return { name: "hopper", reason: "TMA fetches each tap's patch of the image", config: {}, launches };
}
