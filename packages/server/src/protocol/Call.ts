import type { Delta, Reply } from "@warpfuse/llm";
import type { Translation } from "./Protocol.ts";

/** A choice's stream: each method gives the entries of `choices`, one for each chunk to send. */
export interface ChoiceStream {
  delta(delta: Delta): object[];
  end(reply: Reply): object[];
}

/** A checked request to one of the routes, and how to write its answer. */
export interface Call extends Pick<Translation, "requests" | "n" | "model" | "labels"> {
  /** Which chunks carry the usage. Nothing if the answer is not streamed. */
  readonly stream: { readonly usage: "none" | "last" | "all" } | undefined;
  choice(reply: Reply, index: number): object;
  choiceStream(index: number): ChoiceStream;
}

/** The names that differ between the routes. */
export interface Route {
  readonly path: string;
  readonly idPrefix: string;
  readonly objects: { readonly whole: string; readonly chunk: string };
  readonly promptField: string;
}
