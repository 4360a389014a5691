export type { ExpertDType, ExpertScaleDType, MoeExperts, MoeExpertsInputs, MoeExpertsOptions } from "./contract.ts";
export { MOST_EXPERTS, MOST_TOP_K } from "./limits.ts";
export { moeExperts } from "./moeExperts.ts";
export { type MoeRoute, type MoeRouteInputs, type MoeRouteOptions, moeRoute, type Routing } from "./moeRoute.ts";
