import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/w4a16-gemm", new URL("../lib/kernels.node", import.meta.url));
