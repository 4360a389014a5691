// What a kind of model gives the server, and what the server gives it in turn.
import type { Hono } from "hono";
import type { Admission } from "./Admission.ts";
import type { FieldNames } from "./ApiError.ts";
import type { Env } from "./bookkeeping.ts";
import type { Metrics } from "./Metrics.ts";
import type { Settings } from "./options.ts";

export interface Shared {
  readonly settings: Settings;
  readonly admission: Admission;
  readonly metrics: Metrics;
  /** Refuses the name of any other model. */
  expectOurs(asked: string | undefined): void;
}

export interface Service {
  /** The replies that run at once. */
  readonly maxRequests: number;
  /** Resolves with the error after which the model can serve no more. */
  readonly failure: Promise<unknown>;
  /** Those of its routes that are logged and counted by name. */
  readonly paths: readonly string[];
  /** What /v1/models says of it, beside its id. */
  readonly card: object;
  fieldNamesOf?(path: string): FieldNames | undefined;
  /** They come behind the guards. */
  addRoutes(app: Hono<Env>, shared: Shared): void;
}
