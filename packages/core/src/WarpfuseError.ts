export type ErrorCode =
  /** A missing, misspelt or ill-typed argument. */
  | "ERR_ARGUMENT"
  | "ERR_SHAPE"
  | "ERR_DTYPE"
  /** Tensors on different devices, or a device that cannot be used. */
  | "ERR_DEVICE"
  | "ERR_OVERLAP"
  /** A `config` that cannot be obeyed. */
  | "ERR_CONFIG"
  /** A mistake in values on the device, such as an index past the end. It comes from the next wait at the latest. */
  | "ERR_INDEX"
  | "ERR_DISPOSED"
  | "ERR_CAPTURE"
  | "ERR_OUT_OF_MEMORY"
  | "ERR_CUDA"
  /** The source given to `compileKernel` has errors. */
  | "ERR_COMPILE"
  /** Another rank failed, or did not come in time. */
  | "ERR_COMMUNICATION"
  /** The file system refused a read or a write. */
  | "ERR_FILE"
  /** A file's content is not what it should be. */
  | "ERR_FORMAT";

/** Every failure that Warpfuse reports. */
export class WarpfuseError extends Error {
  override readonly name = "WarpfuseError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Puts `subject` before the message of a WarpfuseError. Other errors pass unchanged, as does one that has it. */
export function attributed(subject: string, error: unknown): unknown {
  if (!(error instanceof WarpfuseError) || error.message.startsWith(`${subject}: `)) return error;
  return new WarpfuseError(error.code, `${subject}: ${error.message}`, error.cause ? { cause: error.cause } : {});
}

export function warn(message: string): void {
  process.emitWarning(message, "WarpfuseWarning");
}

/** Runs `action`, and puts `subject` before the message of any WarpfuseError. */
export function attempt<T>(subject: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw attributed(subject, error);
  }
}
