import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/int8-gemm-bias", new URL("../lib/kernels.node", import.meta.url));
