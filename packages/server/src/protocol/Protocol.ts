// What a protocol gives the server: the model's requests for a body, and the answer for the model's replies.
import type { Delta, GenerateRequest, LanguageModel, Reply, Usage } from "@warpfuse/llm";
import type { ApiError, FieldNames } from "../ApiError.ts";
import type { Body } from "../readBody.ts";
import type { ResponseStore } from "./responses/ResponseStore.ts";

/** Of all the replies to one body. */
export type TotalUsage = Omit<Usage, "steps" | "drafts">;

export interface ServerEvent {
  readonly name?: string;
  /** A string is sent as it is, and an object as JSON. */
  readonly data: object | string;
}

/** Each method gives the events to send. `index` numbers the replies, and `usage` counts all of them so far. */
export interface EventWriter {
  delta(delta: Delta, index: number, usage: () => TotalUsage): ServerEvent[];
  end(reply: Reply, index: number, usage: () => TotalUsage): ServerEvent[];
  /** After the last reply's end. */
  finish?(usage: TotalUsage): ServerEvent[];
  /** For a failure after the status was sent. */
  fail(error: ApiError): ServerEvent[];
}

/** A checked body, and how to answer it. */
export interface Translation {
  /** One for each prompt, which has `n` replies. */
  readonly requests: readonly GenerateRequest[];
  readonly n: number;
  /** The one that the client asked for. */
  readonly model: string | undefined;
  /** The fields that name an end user. Requests share cached prompts only if these are equal. */
  readonly labels: Readonly<Record<string, string | undefined>>;
  /** Nothing if the answer is not streamed. */
  readonly events: EventWriter | undefined;
  whole(replies: readonly Reply[], usage: TotalUsage): object;
}

/** What a body is read in. */
export interface Setting {
  readonly model: LanguageModel;
  /** The model's id. */
  readonly name: string;
  /** That of the request's own API key. */
  readonly store: ResponseStore;
  /** For what a body takes from the store, which falls under the same limits. */
  countAsBody(bytes: number): void;
}

export interface Protocol {
  readonly path: string;
  readonly fieldNames: FieldNames;
  translate(body: Body, setting: Setting): Translation;
}
