import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/swiglu-mxfp8", new URL("../lib/kernels.node", import.meta.url));
