import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/moe", new URL("../lib/kernels.node", import.meta.url));
