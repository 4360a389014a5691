import { type Device, scope, type Tensor } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import type { Loaded, ResidualStream, WeightTable } from "@warpfuse/layers";

export type Half = Tensor<"bfloat16">;

/** An encoder's weights, in stages that can load one at a time. */
export type Stages = {
  readonly first: WeightTable;
  readonly layers: readonly WeightTable[];
  readonly last: WeightTable;
};

/** An encoder's forward pass. Each step runs in a scope, and the later ones share the tensors that the first gives. */
export interface Steps<First, Layer, Last, Shared> {
  first(weights: First, device: Device): Shared & { readonly x: Half };
  layer(weights: Layer, stream: ResidualStream, shared: Shared, index: number): ResidualStream;
  last(weights: Last, stream: ResidualStream, shared: Shared): Half;
}

/** The steps over a table's weights. */
export type StagedPass<Table extends Stages, Shared> = Steps<
  Loaded<Table["first"]>,
  Loaded<Table["layers"][number]>,
  Loaded<Table["last"]>,
  Shared
>;

/** Queues a pass whose weights are all on the device. */
export function runStages<First, Layer, Last, Shared>(
  pass: Steps<First, Layer, Last, Shared>,
  { first, layers, last }: { readonly first: First; readonly layers: readonly Layer[]; readonly last: Last },
  device: Device,
): Half {
  return scope(() => {
    const shared = scope(() => pass.first(first, device));
    let stream: ResidualStream = { x: shared.x };
    for (const [i, layer] of layers.entries()) {
      const before = stream;
      stream = scope(() => pass.layer(layer, before, shared, i));
      disposeAll(before);
    }
    return pass.last(last, stream, shared);
  });
}
