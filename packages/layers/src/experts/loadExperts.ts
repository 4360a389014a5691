// Each expert goes straight into its place in one matrix for gate/up and one for down.
import { type Device, scope, type Tensor } from "@warpfuse/core";
import { disposeAll, roundUp } from "@warpfuse/core/kit";
import type { Fp8Settings } from "#checkpoint-kit";
import { float } from "../formats/float.ts";
import { allocate } from "../formats/matrices.ts";
import type { Matrix } from "../formats/WeightFormat.ts";
import { LinearLayer } from "../LinearLayer.ts";
import { loadLinear, type Read, writeRun } from "../weights/loadLinear.ts";
import type { LoadPlan, Run } from "../weights/loadPlan.ts";
import type { ExpertsRule, TensorRule } from "../weights/WeightTable.ts";
import { Experts, type ExpertsParts, type StackedExperts } from "./Experts.ts";
import { PRODUCTS, planExperts } from "./planExperts.ts";

/** An expert's tensors are small, and reading one is mostly waiting. So this many experts are read at once. */
const EXPERTS_AT_ONCE = 32;

/** Hopper's GEMM would have to copy a result whose rows end inside 16 bytes. */
const ROUTER_ROW_MULTIPLE = 8;

type Router = Pick<ExpertsParts, "router" | "routerRows">;

async function loadRouter(runs: readonly Run[], read: Read, device: Device): Promise<Router> {
  const [run] = runs;
  if (runs.length > 1 || run.format !== float) return { router: await loadLinear(runs, read, device) };
  const shape = run.shape.with(0, roundUp(run.shape[0], ROUTER_ROW_MULTIPLE));
  const padded = scope(() => allocate(device, { ...run, shape }, false));
  using weight = padded.tensors.weight;
  weight.fill(0);
  await writeRun(padded, run, read);
  const router = new LinearLayer([padded]);
  if (weight.dtype !== "bfloat16") return { router };
  return { router, routerRows: scope(() => weight.narrow(0, 0, run.shape[0])) as Tensor<"bfloat16"> };
}

/** Reads the routed experts' layers as views of the one tensor that holds them all, and any other layer as usual. */
function readerOfFused(whole: Tensor, runs: readonly Run[], read: Read): Read {
  const views = new Map<string, () => Tensor>();
  for (const [expert, { layers }] of runs.slice(0, whole.shape[0]).entries()) {
    for (const [i, { weight }] of layers.entries())
      views.set(weight.name, () => whole.select(0, expert).narrow(0, i * weight.shape[0], weight.shape[0]));
  }
  return async (name) => {
    const view = views.get(name);
    return view ? scope(view) : read(name);
  };
}

async function fillStack(
  stack: Matrix,
  runs: readonly Run[],
  fused: TensorRule | undefined,
  read: Read,
): Promise<void> {
  using whole = fused && (await read(fused.name));
  const readLayer = whole ? readerOfFused(whole, runs, read) : read;
  for (let first = 0; first < runs.length; first += EXPERTS_AT_ONCE) {
    const writes = runs
      .slice(first, first + EXPERTS_AT_ONCE)
      .map((run, i) => writeRun(stack, run, readLayer, (first + i) * run.shape[0]));
    // Every write must end before a failure frees the stack.
    await Promise.allSettled(writes);
    await Promise.all(writes);
  }
}

/** A stack's tensors by `moeExperts`' names, with the experts as their first axis. */
function asInputs({ format, settings, tensors }: Matrix, product: string, experts: number): Record<string, Tensor> {
  const roles = Object.entries(format.expertRoles?.(settings) ?? {}).filter(([role]) => role in tensors);
  return Object.fromEntries(
    roles.map(([role, ending]) => {
      const [rows, columns = 1] = tensors[role].shape;
      const shape = ending === "RowScale" ? [experts, rows / experts] : [experts, rows / experts, columns];
      return [product + ending, tensors[role].reshape(shape)];
    }),
  );
}

/** A failure frees everything. */
export async function loadExperts(rule: ExpertsRule, plan: LoadPlan, read: Read, device: Device): Promise<Experts> {
  const { router, stacks, apart } = planExperts(rule, plan);
  const stacked: Record<string, Tensor> = {};
  const linears: LinearLayer[] = [];
  const routing = await loadRouter(router, read, device);
  try {
    for (const product of PRODUCTS) {
      const runs = stacks[product];
      const [{ format, settings, shape }] = runs;
      const stack = scope(() =>
        allocate(device, { format, settings, shape: shape.with(0, runs.length * shape[0]) }, false),
      );
      try {
        await fillStack(stack, runs, rule.parts.fused?.[product], read);
        Object.assign(stacked, asInputs(stack, product, runs.length));
      } finally {
        disposeAll(stack.tensors);
      }
      if (apart) linears.push(await loadLinear(apart[product], read, device));
    }
  } catch (error) {
    for (const it of [...Object.values(routing), ...linears, ...Object.values(stacked)]) it.dispose();
    throw error;
  }
  const [gateUp, down] = linears;
  return new Experts(rule.routing, {
    ...routing,
    weightOnly: PRODUCTS.some((it) => (stacks[it][0].settings as Partial<Fp8Settings>).weightOnly),
    stacked: stacked as unknown as StackedExperts,
    apart: apart && { gateUp, down },
  });
}
