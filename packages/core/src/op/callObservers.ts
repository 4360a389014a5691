import type { Device } from "../runtime/Device.ts";
import type { CheckedCall } from "./checkCall.ts";
import type { Op } from "./Op.ts";

/** A call signature that was used. It holds no tensor. */
export interface ObservedCall {
  readonly op: Op;
  readonly call: CheckedCall;
  readonly device: Device;
  readonly launchesKernels: boolean;
  /** Makes the operation plan every signature again. */
  forgetPlans(): void;
}

/** Every call of an operation is added to each of these sets. */
export const callObservers = new Set<Set<ObservedCall>>();
