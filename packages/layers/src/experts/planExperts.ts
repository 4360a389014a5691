// Which experts are stacked, and in what format, by the headers alone.
import { formatError, SCALE_BLOCK, sameShape, shapeError, show, VECTOR_BYTES } from "@warpfuse/core/kit";
import { MOST_EXPERTS } from "@warpfuse/moe";
import { isSameEncoding } from "../formats/matrices.ts";
import { type LoadPlan, type Run, runsOf } from "../weights/loadPlan.ts";
import type { ExpertsRule, MlpRules } from "../weights/WeightTable.ts";

export const PRODUCTS = ["gateUp", "down"] as const;

type Product = (typeof PRODUCTS)[number];

export interface ExpertsPlan {
  readonly router: readonly Run[];
  /** For each product, every expert's matrix. All have one shape and encoding. */
  readonly stacks: Readonly<Record<Product, readonly Run[]>>;
  /** A shared expert that is unlike the routed ones, and so runs as a dense MLP. */
  readonly apart?: Readonly<Record<Product, readonly Run[]>>;
}

const nameOf = ({ layers }: Run): string => show(layers[0].weight.name);

function isLike(runs: readonly Run[], model: Run): boolean {
  const [run] = runs;
  const isWhole = runs.length === 1 && !run.layers.some(({ window }) => window);
  return isWhole && isSameEncoding(run, model) && sameShape(run.shape, model.shape);
}

function expectStackable(run: Run): void {
  const { format, settings, layers, shape } = run;
  if (!format.expertRoles?.(settings)) {
    const form = `${format.tag.toUpperCase()}${format.expertRoles ? " with permuted inputs" : ""}`;
    throw formatError(
      `${nameOf(run)} is to run in ${form}, but experts must be float, FP8, or four bits with 16-bit activations and no act-order`,
    );
  }
  const layouts = Object.values(format.layouts(settings));
  const isCut = layers.some(
    ({ weight, window }) => window || layouts.some(({ covers }) => weight.keptShape[0] % covers[0] !== 0),
  );
  if (isCut)
    throw shapeError(
      `${nameOf(run)}, or a rank's share of it, ends inside a block that has one scale, which experts cannot`,
    );
  if (layouts.some(({ isAligned }) => isAligned) && shape[1] % VECTOR_BYTES !== 0)
    throw shapeError(`${nameOf(run)} has ${shape[1]} inputs, but FP8 experts need a multiple of ${VECTOR_BYTES}`);
}

function stackOf(experts: readonly MlpRules[], product: Product, plan: LoadPlan): Run[] {
  const runs = experts.flatMap((it) => runsOf(it[product], plan));
  const [model] = runs;
  expectStackable(model);
  const odd = runs.find((it) => !isSameEncoding(it, model));
  if (odd)
    throw formatError(
      `${nameOf(odd)} is stored unlike ${nameOf(model)}, but a layer's routed experts must have one format`,
    );
  return runs;
}

export function planExperts({ parts: { router, routed, shared } }: ExpertsRule, given: LoadPlan): ExpertsPlan {
  // A block of scales must not reach from gate into up, nor from one expert into the next.
  const fillsBlocks = routed[0].down.layers[0].weight.keptShape.every((it) => it % SCALE_BLOCK === 0);
  const plan: LoadPlan = fillsBlocks ? given : { ...given, floats: { ...given.floats, fp8Scales: "rows" } };
  const stacks = { gateUp: stackOf(routed, "gateUp", plan), down: stackOf(routed, "down", plan) };
  const planned = { router: runsOf(router, plan), stacks };
  if (!shared) return planned;
  const apart = { gateUp: runsOf(shared.gateUp, plan), down: runsOf(shared.down, plan) };
  if (routed.length === MOST_EXPERTS || !PRODUCTS.every((it) => isLike(apart[it], stacks[it][0])))
    return { ...planned, apart };
  for (const product of PRODUCTS) stacks[product].push(...apart[product]);
  return planned;
}

/** Every matrix that the plan loads. */
export function runsOfExperts({ router, stacks, apart }: ExpertsPlan): Run[] {
  return [router, ...Object.values(stacks), ...Object.values(apart ?? {})].flat();
}
