import { formatError, type JsonObject, listed, show } from "@warpfuse/core/kit";
import type { Family } from "./Family.ts";
import { flux } from "./flux.ts";
import { longCat, longCatEdit } from "./longCat.ts";
import { qwenImage } from "./qwenImage.ts";

const FAMILIES: readonly Family[] = [flux, longCat, longCatEdit, qwenImage];

/** The family that a model_index.json names. */
export function familyOf({ _class_name: name }: JsonObject): Family {
  const family = FAMILIES.find((it) => it.pipelineClass === name);
  if (family) return family;
  const known = listed(FAMILIES.map((it) => it.pipelineClass));
  throw formatError(`model_index.json names the pipeline ${show(name)}; expected ${known}`);
}
