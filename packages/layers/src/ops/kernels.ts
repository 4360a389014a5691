import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/layers", new URL("../../lib/kernels.node", import.meta.url));
