import { KernelModule } from "@warpfuse/core/kit";

export const kernels = new KernelModule("@warpfuse/ops", new URL("../lib/kernels.node", import.meta.url));
