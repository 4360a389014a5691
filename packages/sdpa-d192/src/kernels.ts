import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/sdpa-d192", new URL("../lib/kernels.node", import.meta.url));
