export type { ChoosingOptions, Routing } from "./choosing.ts";
export type { ExpertDType, ExpertScaleDType, MoeExperts, MoeExpertsInputs, MoeExpertsOptions } from "./contract.ts";
export { MOST_EXPERTS, MOST_TOP_K } from "./limits.ts";
export { moeExperts } from "./moeExperts.ts";
export {
  type MoeNormRoute,
  type MoeNormRouteInputs,
  type MoeNormRouteOptions,
  moeNormRoute,
  type NormedRouting,
} from "./moeNormRoute.ts";
export { type MoeRoute, type MoeRouteInputs, type MoeRouteOptions, moeRoute } from "./moeRoute.ts";
