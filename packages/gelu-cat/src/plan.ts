import type { Config } from "@warpfuse/core";
import { divisor, type PlannedCall, type Planner, type Program, streamingGrid } from "@warpfuse/core/kit";
import type { inputs, knobs } from "./contract.ts";

const VECTOR = 8;
const THREADS = 256;

export function plan(call: PlannedCall<typeof inputs, object, typeof knobs>, planner: Planner): Program<typeof knobs> {
  const whole = planner.matrix(call.results.out, 1);
  const mlp = planner.matrix(call.inputs.mlp, 1);
  // Where out goes through scratch, the scratch does not hold attention yet.
  const isInPlace = call.inPlace.has("out") && whole.isAt(call.results.out);
  const attention = isInPlace ? mlp.narrow(1, 0, 0) : planner.matrix(call.inputs.attention, 1);
  const width = attention.shape[1] + mlp.shape[1];
  const out = whole.narrow(1, whole.shape[1] - width, width);

  const isVector = [attention, mlp, out].every(
    (it) => it.shape[1] === 0 || (it.shape[1] % VECTOR === 0 && it.hasAlignedRows()),
  );
  const lanes = isVector ? VECTOR : 1;
  const count = (out.shape[0] * width) / lanes;
  const { table = null } = call.constants;
  const { gelu = table ? "table" : "computed" } = call.config;
  const grid = streamingGrid(count, THREADS, call.config.waves);
  const name = isVector ? "vector" : "scalar";
  const launch = {
    kernel: `${gelu === "table" ? "table" : mlp.dtype}.${name}`,
    grid,
    params: {
      attention,
      mlp,
      out,
      table,
      attentionWidth: attention.shape[1] / lanes,
      outWidth: divisor(width / lanes),
      count,
    },
  };
  const access = isVector ? "rows are whole 16-byte vectors" : "a width or an alignment rules out 16-byte accesses";
  const reason = isInPlace ? `${access}; attention is already in place` : access;
  return {
    name,
    reason,
    config: { gelu, waves: grid.waves as Config<typeof knobs>["waves"] },
    launches: count > 0 ? [launch] : [],
  };
}
