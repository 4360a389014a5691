import type { Targets } from "../lora/loraTargets.ts";
import { type Lora, readLoras } from "../lora/readLora.ts";
import { checkRequest, type Settings } from "./checkRequest.ts";
import type { Grid } from "./Grid.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import type { RequestRules } from "./RequestRules.ts";
import { type Mask, readMask } from "./repainting.ts";
import { gridOf, readSources, type Sources } from "./sizes.ts";

/** A checked request, with what its files hold. */
export interface OpenedRequest extends Sources {
  readonly settings: Settings;
  readonly grid: Grid;
  readonly mask: Mask | undefined;
  readonly loras: readonly Lora[];
}

/** Refuses all that can be refused without the weights. */
export async function openRequest(
  request: ImageRequest,
  rules: RequestRules,
  targets: () => Targets,
): Promise<OpenedRequest> {
  const settings = checkRequest(request, rules);
  const loras = await readLoras(request.loras, targets);
  const sources = await readSources(request, rules);
  const size = { width: sources.width, height: sources.height };
  return {
    ...sources,
    settings,
    grid: gridOf(size, request),
    mask: await readMask(request, size, sources.original),
    loras,
  };
}
