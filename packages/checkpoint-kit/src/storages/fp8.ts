// E4M3 codes with one scale, one for each row or one for each block, as docs/files.md lists their forms.
import { WarpfuseError } from "@warpfuse/core";
import {
  Checkpoint,
  ceilDiv,
  FLOATS,
  formatError,
  isRecord,
  listed,
  product,
  SCALE_BLOCK,
  sameShape,
  shapeError,
  show,
  showShape,
} from "@warpfuse/core/kit";
import { checkDescription, type Description, refuseLostParts } from "../descriptions.ts";
import { checkGroups, checkMethod, type Quantization, quantizationOf } from "../quantizationConfig.ts";
import { expectCodes, type LinearFormat, refuseOtherTensors, type Storage, weightDtypeOf } from "../Storage.ts";
import { INPUT_SCALES, WEIGHT_SCALES } from "../scaleNames.ts";
import type { LayerTensors } from "../tensorsUnder.ts";

export interface Fp8Settings {
  /** Whether there is a scale for each block of 128 x 128, and not for each row or for the whole. */
  readonly hasBlocks: boolean;
  /** Whether the weights meet activations that are not quantised. */
  readonly weightOnly: boolean;
}

/** A plain cast has no `weightScale` among its tensors. */
export interface Fp8Format extends LinearFormat, Fp8Settings {
  readonly weightFormat: "fp8";
}

const FP8 = "float8_e4m3fn";
const SCALE_DTYPES: readonly string[] = [...FLOATS, "float8_e8m0fnu"];

const E4M3 = { type: ["float"], num_bits: [8, undefined], symmetric: [true, undefined] };
const SCHEME = {
  weights: {
    ...E4M3,
    strategy: ["channel", "tensor", "block", undefined],
    block_structure: [[SCALE_BLOCK, SCALE_BLOCK], undefined],
  },
  input_activations: { ...E4M3, strategy: ["token", "tensor", "group", undefined] },
};

type Declaration = Pick<Fp8Settings, "weightOnly">;

function readScheme(quantization: Quantization): Declaration {
  checkMethod(quantization, ["compressed-tensors", "fp8", "modelopt"]);
  return { weightOnly: checkGroups(quantization, SCHEME).some(({ fields }) => !isRecord(fields.input_activations)) };
}

/** What the layer's description says, or else config.json, if either speaks of quantisation. */
function declarationOf(layer: LayerTensors, description: Description | undefined): Declaration | undefined {
  if (description) {
    checkDescription(description, FP8, { full_precision_matrix_mult: [true, false, undefined] });
    return { weightOnly: description.fields.full_precision_matrix_mult === true };
  }
  const quantization = quantizationOf(Checkpoint.of(layer.file.metadata));
  const declaration = quantization && readScheme(quantization);
  refuseLostParts(layer, WEIGHT_SCALES);
  return declaration;
}

/** Older ComfyUI files have a tensor `scaled_fp8` at the model's root. Two elements there ask for float activations. */
function isMarkedWeightOnly({ file, prefix }: LayerTensors): boolean {
  const words = prefix.split(".");
  const checkpoint = Checkpoint.of(file.metadata);
  return words.some((_, depth) => {
    const name = [...words.slice(0, depth), "scaled_fp8"].join(".");
    const marker = file.tensors[name] ?? (checkpoint?.holds(name) ? checkpoint.entry(name) : undefined);
    return marker !== undefined && product(marker.shape) === 2;
  });
}

function hasBlockScales({ headerOf, nameOf }: LayerTensors, name: string): boolean {
  const [rows, columns] = headerOf("weight").shape;
  const { dtype, shape } = headerOf(name);
  if (!SCALE_DTYPES.includes(dtype))
    throw new WarpfuseError("ERR_DTYPE", `${show(nameOf(name))} must be ${listed(SCALE_DTYPES)}, but is ${dtype}`);
  const blocks = [rows, columns].map((it) => ceilDiv(it, SCALE_BLOCK));
  const isBlocks = sameShape(shape, blocks);
  if (isBlocks && columns % SCALE_BLOCK === 0) return true;
  if (product(shape) === 1 || sameShape(shape, [rows]) || sameShape(shape, [rows, 1])) return false;
  const problem = isBlocks
    ? `holds block scales, which need a multiple of ${SCALE_BLOCK} columns, not ${columns}`
    : `must have one value, or the shape [${rows}, 1] or ${showShape(blocks)}, but has ${showShape(shape)}`;
  throw shapeError(`${show(nameOf(name))} ${problem}`);
}

export const fp8Storage: Storage<Fp8Format> = {
  describedAs: FP8,
  claims: (layer) => weightDtypeOf(layer)?.startsWith("float8") === true,

  read(layer, description): Fp8Format {
    const { names, nameOf } = layer;
    refuseOtherTensors(layer, ["weight", ...WEIGHT_SCALES, ...INPUT_SCALES]);
    const shape = expectCodes(layer, [FP8], description);
    const declaration = declarationOf(layer, description);
    const [weightScale, rival] = WEIGHT_SCALES.filter((it) => names.includes(it));
    if (rival)
      throw formatError(`${show(nameOf(weightScale))} and ${show(nameOf(rival))} are two scales for one weight`);
    if (weightScale) {
      return {
        weightFormat: "fp8",
        shape,
        tensors: { weight: "weight", weightScale },
        hasBlocks: hasBlockScales(layer, weightScale),
        weightOnly: declaration?.weightOnly || isMarkedWeightOnly(layer),
      };
    }
    // Only a layer that nothing declares may be a plain cast.
    if (declaration || names.some((it) => INPUT_SCALES.includes(it)))
      throw formatError(`${show(nameOf("weight"))} is scaled FP8, but has no ${listed(WEIGHT_SCALES)}`);
    return { weightFormat: "fp8", shape, tensors: { weight: "weight" }, hasBlocks: false, weightOnly: true };
  },

  // It is asked last, and so refuses every method that no other format knows.
  isDeclaredBy(quantization) {
    readScheme(quantization);
    return true;
  },
};
