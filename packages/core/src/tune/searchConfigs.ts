import { createHash } from "node:crypto";
import { disposeAll } from "../measure/Trial.ts";
import { coldSetCount, timeCalls } from "../measure/timeCalls.ts";
import { type Arguments, callForResults } from "../measure/Workload.ts";
import type { CheckedCall } from "../op/checkCall.ts";
import type { Op } from "../op/Op.ts";
import type { Config, Tensors } from "../op/OpDefinition.ts";
import { isRefusal } from "../op/planCall.ts";
import type { Device } from "../runtime/Device.ts";
import { downloadChunks } from "../runtime/transfers.ts";
import { scope } from "../tensor/scope.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { syntheticCall } from "./syntheticCall.ts";

export interface Search {
  readonly config: Config;
  readonly microseconds: number;
  /** With the config that the call had before. */
  readonly microsecondsBefore: number;
  readonly candidates: number;
  /** Faster candidates whose results were not the same bits. */
  readonly rejected: readonly Config[];
}

/** Every candidate is timed briefly, and this many of the fastest again in full. */
const FINALISTS = 4;
const BRIEF_REPLAYS = 3;

function tensorsOf({ inputs, options }: Arguments): Tensors {
  const out = options?.out as Tensor | Tensors;
  const results = Object.entries(out instanceof Tensor ? { out } : out);
  return { ...inputs, ...Object.fromEntries(results.map(([name, tensor]) => [`out.${name}`, tensor])) };
}

/** Finds the fastest config whose results are the bits of the call's present config. */
export async function searchConfigs(op: Op, call: CheckedCall, device: Device): Promise<Search> {
  const { inputs: rules, tuning } = op.definition;
  const knobs = tuning?.knobs ?? [];
  const makeSet = (seed: number): Arguments => scope(() => syntheticCall(op.definition, call, device, seed));
  const optionsFor = (set: Arguments, config: Config): Record<string, unknown> => ({
    ...set.options,
    config: { ...call.config, ...config },
  });
  const run = (set: Arguments, config: Config): void =>
    disposeAll(callForResults(op, { inputs: set.inputs, options: optionsFor(set, config) }));

  async function digest(config: Config): Promise<string> {
    const set = makeSet(0);
    try {
      run(set, config);
      const hash = createHash("sha1");
      for (const [name, tensor] of Object.entries(tensorsOf(set))) {
        if (name in rules && !rules[name].mutable) continue;
        using written = tensor.contiguous();
        await downloadChunks(written, (chunk) => void hash.update(chunk));
      }
      return hash.digest("hex");
    } finally {
      disposeAll(tensorsOf(set));
    }
  }

  const sets = [makeSet(0)];
  /** The tuned knobs as the plan settles them, or nothing if it refuses. */
  function settled(config: Config): Config[] {
    try {
      const planned = op.plan(sets[0].inputs, optionsFor(sets[0], config)).config;
      return [Object.fromEntries(knobs.filter((knob) => knob in planned).map((knob) => [knob, planned[knob]]))];
    } catch (error) {
      if (isRefusal(error)) return [];
      throw error;
    }
  }

  async function rank(
    configs: readonly Config[],
    isBrief = false,
  ): Promise<{ config: Config; microseconds: number }[]> {
    const times = [];
    for (const config of configs) {
      const calls = sets.map((set) => () => run(set, config));
      const timing = isBrief ? timeCalls(device, calls, BRIEF_REPLAYS, 1) : timeCalls(device, calls);
      times.push({ config, microseconds: await timing });
    }
    return times.sort((a, b) => a.microseconds - b.microseconds);
  }

  try {
    const bytes = Object.values(tensorsOf(sets[0])).reduce((sum, tensor) => sum + tensor.byteLength, 0);
    while (sets.length < coldSetCount(bytes)) sets.push(makeSet(sets.length));
    const [present] = settled({});
    // Some knobs apply only beside certain values of others, so each is also left unset.
    const combinations = knobs.reduce<Config[]>(
      (all, knob) => all.flatMap((it) => [it, ...op.knobs[knob].values.map((value) => ({ ...it, [knob]: value }))]),
      [{}],
    );
    const candidates = [...new Map(combinations.flatMap(settled).map((it) => [JSON.stringify(it), it])).values()];

    const promising = (await rank(candidates, true)).slice(0, FINALISTS).map(({ config }) => config);
    const finalists = await rank([present, ...promising]);
    const before = finalists.find(({ config }) => config === present) as (typeof finalists)[0];
    const rejected: Config[] = [];
    let wanted: string | undefined;
    for (const { config } of finalists.slice(0, finalists.indexOf(before))) {
      wanted ??= await digest(present);
      if ((await digest(config)) === wanted) break;
      rejected.push(config);
    }
    return {
      ...finalists[rejected.length],
      microsecondsBefore: before.microseconds,
      candidates: candidates.length,
      rejected,
    };
  } finally {
    for (const set of sets) disposeAll(tensorsOf(set));
  }
}
