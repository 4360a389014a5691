export { kernels } from "./kernels.ts";
