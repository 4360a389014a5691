import { STORED_FLOATS } from "@warpfuse/core/kit";
import { type LinearFormat, refuseOtherTensors, type Storage, weightDtypeOf } from "../Storage.ts";
import { hasWeightScale } from "../scaleNames.ts";

export const floatStorage: Storage<LinearFormat & { readonly weightFormat: "float" }> = {
  claims: (layer, description) =>
    STORED_FLOATS.includes(weightDtypeOf(layer) ?? "") && !hasWeightScale(layer) && !description,

  read(layer) {
    refuseOtherTensors(layer, ["weight"]);
    return { weightFormat: "float", shape: layer.headerOf("weight").shape, tensors: { weight: "weight" } };
  },
};
