import { showShape } from "../expectations.ts";
import type { Device } from "../runtime/Device.ts";
import { settings } from "../settings.ts";
import { expectArguments, withArity } from "../surplusArguments.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { attempt, WarpfuseError } from "../WarpfuseError.ts";
import { callObservers, type ObservedCall } from "./callObservers.ts";
import { type CheckedCall, checkCall, describeSketch, describeTensor } from "./checkCall.ts";
import { cpuExecutor, kernelExecutor } from "./executors.ts";
import type { CommonOptions, Op, OpMembers } from "./Op.ts";
import type { InputRules, Knobs, OpDefinition, Tensors } from "./OpDefinition.ts";
import { PreparedCall } from "./PreparedCall.ts";
import { type Plan, planCall } from "./planCall.ts";
import { resultsInPlace } from "./resultsInPlace.ts";
import { SignatureCache } from "./SignatureCache.ts";
import { targetOf } from "./targets.ts";

function commonDevice(call: CheckedCall, inputs: Tensors, out: Tensor | Tensors | undefined): Device {
  const tensors = Object.keys(call.inputs).map((name): [string, Tensor] => [name, inputs[name]]);
  for (const name of call.given) {
    tensors.push([call.results[name].name, out instanceof Tensor ? out : (out as Tensors)[name]]);
  }
  const [[firstName, { device }]] = tensors;
  for (const [name, tensor] of tensors) {
    if (tensor.device === device) continue;
    throw new WarpfuseError("ERR_DEVICE", `${name} is on ${tensor.device.id}, but ${firstName} is on ${device.id}`);
  }
  return device;
}

function log({ inputs }: CheckedCall, { op, path, program, config, source, reason, copies }: Plan): void {
  const operands = Object.values(inputs).map(({ name, dtype, shape }) => `${name}: ${dtype} ${showShape(shape)}`);
  const notes = [
    reason,
    `config: ${source}`,
    ...copies.map(({ operand, need }) => `copies ${operand} for ${need}`),
  ].join("; ");
  console.error(`warpfuse: ${op}(${operands.join(", ")}) -> ${path} ${program} ${JSON.stringify(config)}: ${notes}`);
}

/**
 * Makes an operation from its parts. Every call goes: check the arguments, plan, allocate the results, then launch
 * the kernels or compute on the CPU. Checks and plans are cached by the call's signature.
 * Annotate the result to give the operation its exact public signature.
 */
export function defineOp<const Rules extends InputRules, Options extends object, const K extends Knobs, Typed = Op>(
  parts: OpDefinition<Rules, Options, K>,
): Typed {
  expectArguments("defineOp", arguments, 1);
  const definition = parts as unknown as OpDefinition;
  const prepared = new SignatureCache<ObservedCall & { ready: PreparedCall }>();

  function planHere(inputs: Tensors, options: CommonOptions<Tensor | Tensors>) {
    const call = checkCall(definition, inputs, options, describeTensor);
    const device = commonDevice(call, inputs, options.out);
    const constants = (device.kind === "cuda" && definition.constants?.(device, call.inputs, call.config)) || {};
    return { call, device, constants, work: planCall(definition, call, targetOf(device), constants) };
  }

  function prepare(inputs: Tensors, options: CommonOptions<Tensor | Tensors>): ObservedCall & { ready: PreparedCall } {
    const { call, device, constants, work } = planHere(inputs, options);
    if (settings.log) log(call, work.plan);
    const execute =
      device.kind === "cpu"
        ? cpuExecutor(definition, call, device)
        : kernelExecutor(definition, call, device, work, Object.values(constants));
    const ready = new PreparedCall(definition, call, device, execute);
    const launchesKernels = work.plan.launches.length > 0;
    return { op: op as unknown as Op, call, device, launchesKernels, forgetPlans: () => prepared.clear(), ready };
  }

  const invoke = (inputs: Tensors, options: CommonOptions<Tensor | Tensors> = {}): unknown =>
    attempt(definition.name, () => {
      const slot = prepared.slotFor(inputs, options, resultsInPlace(definition, inputs, options?.out));
      slot.value ??= prepare(inputs, options);
      if (callObservers.size > 0) for (const observer of callObservers) observer.add(slot.value);
      return slot.value.ready.run(inputs, options.out);
    });
  const op = withArity(definition.name, 2, invoke);
  const members: Omit<OpMembers<Tensors>, "name"> = {
    knobs: definition.knobs,
    definition,
    plan: (inputs, options = {}) => attempt(definition.name, () => planHere(inputs, options).work.plan),
    planFor: (target, inputs, options = {}) =>
      attempt(
        definition.name,
        () => planCall(definition, checkCall(definition, inputs, options, describeSketch), target).plan,
      ),
  };
  return Object.assign(op, members, {
    plan: withArity("plan", 2, members.plan),
    planFor: withArity("planFor", 3, members.planFor),
  }) as Typed;
}
