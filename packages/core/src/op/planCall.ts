import type { Launch } from "../cuda/Launch.ts";
import { commonAlignment, Operand } from "../cuda/Operand.ts";
import { show } from "../expectations.ts";
import type { DeviceInfo } from "../runtime/Backend.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { CheckedCall } from "./checkCall.ts";
import { type ConfigSource, measuredConfigs } from "./configChoices.ts";
import type { Config, OpDefinition, Program } from "./OpDefinition.ts";
import { Planner, type Scratch } from "./Planner.ts";

/** What a call would run, and why. */
export interface Plan {
  readonly op: string;
  readonly path: "hopper" | "portable" | "cpu";
  readonly program: string;
  readonly reason: string;
  readonly config: Config;
  /** Where the config came from: `options.config`, the user's cache, the package's table, or the plan's own rules. */
  readonly source: ConfigSource;
  /** The operands that go through scratch memory, and what the kernel needs that they lack. */
  readonly copies: readonly { readonly operand: string; readonly need: string }[];
  readonly scratchBytes: number;
  readonly launches: readonly Launch[];
}

export interface PlannedWork {
  readonly plan: Plan;
  readonly scratches: readonly Scratch[];
}

function isEmpty({ results }: CheckedCall): boolean {
  const operands = Object.values(results);
  return operands.length > 0 && operands.every(({ layout }) => layout.count === 0);
}

function summarise(op: string, path: Plan["path"], program: Program, scratches: readonly Scratch[]): PlannedWork {
  const { name, reason, config, launches } = program;
  const copies = scratches.flatMap(({ replaces, need = "" }) => (replaces ? [{ operand: replaces.name, need }] : []));
  const source = "heuristic";
  const scratchBytes = scratches.reduce((total, { operand }) => total + operand.layout.extent, 0);
  return {
    plan: { op, path, program: name, reason, config, source, copies, scratchBytes, launches },
    scratches,
  };
}

/** Operand slots run on through the constants, then the scratch. */
function planWithConfig(
  definition: OpDefinition,
  call: CheckedCall,
  target: DeviceInfo,
  tensors: Readonly<Record<string, Tensor>>,
): PlannedWork {
  const idle = { config: call.config, launches: [] };
  if (target.smCount === 0) {
    const name = definition.vectorised ? "vectorised" : "reference";
    return summarise(definition.name, "cpu", { name, reason: "the tensors are on the CPU", ...idle }, []);
  }
  let slot = Object.keys(call.inputs).length + Object.keys(call.results).length;
  const constants: Record<string, Operand> = {};
  for (const [name, { region }] of Object.entries(tensors)) {
    constants[name] = new Operand(name, region.layout, slot++, commonAlignment(region.address));
  }
  const planner = new Planner(target, slot);
  const program: Program = isEmpty(call)
    ? { name: "nothing", reason: "the results are empty", ...idle }
    : definition.plan({ ...call, constants }, planner);

  for (const [knob, value] of Object.entries(call.config)) {
    if (program.config[knob] === value) continue;
    const message = `config.${knob} cannot be ${show(value)} for the ${program.name} program (${program.reason})`;
    throw new WarpfuseError("ERR_CONFIG", message);
  }
  return summarise(definition.name, planner.isHopper ? "hopper" : "portable", program, planner.scratches);
}

export function isRefusal(error: unknown): boolean {
  return error instanceof WarpfuseError && error.code === "ERR_CONFIG";
}

/** Plans a checked call for `target`, with the most trusted config that the call can take. */
export function planCall(
  definition: OpDefinition,
  call: CheckedCall,
  target: DeviceInfo,
  constants: Readonly<Record<string, Tensor>> = {},
): PlannedWork {
  const planFrom = (source: ConfigSource, config: Config): PlannedWork => {
    const work = planWithConfig(definition, { ...call, config: { ...config, ...call.config } }, target, constants);
    return { ...work, plan: { ...work.plan, source } };
  };
  for (const [source, config] of measuredConfigs(definition, call, target)) {
    try {
      return planFrom(source, config);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
  return planFrom(Object.keys(call.config).length > 0 ? "explicit" : "heuristic", {});
}
