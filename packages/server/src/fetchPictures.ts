// Pictures that a request names by a URL. The server asks only the operator's hosts, and opens no file.
import { isRecord, show } from "@warpfuse/core/kit";
import type { GenerateRequest, LanguageModel, Message } from "@warpfuse/llm";
import { ApiError } from "./ApiError.ts";

export interface Fetching {
  readonly model: Pick<LanguageModel, "pictures">;
  /** As a URL's `host`: with the port, unless that is the scheme's own. */
  readonly hosts: readonly string[];
  readonly signal: AbortSignal;
  /** What is fetched falls under the limits of the body that names it. */
  countAsBody(bytes: number): void;
}

/** For all of a request's pictures together. */
const TIMEOUT_SECONDS = 30;
const MOST_REDIRECTS = 3;

const refused = (problem: string): ApiError => new ApiError(400, problem, { code: "invalid_image_url" });

/** The URL of a part that is a picture, unless it holds the picture itself. The model checks the rest of a part. */
function linkIn(part: unknown): string | undefined {
  if (!isRecord(part) || part.type !== "image_url") return undefined;
  const url = isRecord(part.image_url) ? part.image_url.url : part.image_url;
  return typeof url === "string" && !/^data:/i.test(url) ? url : undefined;
}

function allowedUrl(link: string, hosts: readonly string[], redirectedFrom?: URL): URL {
  const url = URL.canParse(link, redirectedFrom?.href) ? new URL(link, redirectedFrom) : undefined;
  if (url && /^https?:$/.test(url.protocol) && hosts.includes(url.host) && !url.username && !url.password) return url;
  if (redirectedFrom) throw refused(`${redirectedFrom.host} redirects a picture's URL to one that is not allowed`);
  const rule = hosts.length > 0 ? "only from the hosts that its operator allows, without credentials" : "no pictures";
  throw refused(`the server fetches ${rule}; send ${show(link.slice(0, 100))} as a data: URL in base64`);
}

async function download(first: URL, { hosts, signal, countAsBody }: Fetching): Promise<Uint8Array> {
  let url = first;
  for (let redirects = 0; ; redirects++) {
    const answer = await fetch(url, { signal, redirect: "manual" });
    if (answer.ok && answer.body) {
      const pieces: Uint8Array[] = [];
      for await (const piece of answer.body) {
        countAsBody(piece.length);
        pieces.push(piece);
      }
      return Buffer.concat(pieces);
    }
    await answer.body?.cancel();
    const location = answer.headers.get("location");
    if (!location || answer.status >= 400) throw refused(`${url.host} answers ${answer.status} for a picture's URL`);
    if (redirects === MOST_REDIRECTS) throw refused(`a picture's URL is redirected over ${MOST_REDIRECTS} times`);
    url = allowedUrl(location, hosts, url);
  }
}

async function downloadAll(urls: ReadonlyMap<string, URL>, fetching: Fetching): Promise<Map<string, Uint8Array>> {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const signal = AbortSignal.any([fetching.signal, timeout]);
  const files = new Map<string, Uint8Array>();
  for (const [link, url] of urls) {
    try {
      files.set(link, await download(url, { ...fetching, signal }));
    } catch (error) {
      fetching.signal.throwIfAborted();
      if (error instanceof ApiError) throw error;
      if (timeout.aborted) throw refused(`the request's pictures did not arrive within ${TIMEOUT_SECONDS} seconds`);
      throw refused(`a picture could not be fetched from ${url.host}`);
    }
  }
  return files;
}

/** The request with a file's bytes in place of each link. One that the model will refuse anyway fetches nothing. */
export async function withPicturesFetched(request: GenerateRequest, fetching: Fetching): Promise<GenerateRequest> {
  const { messages } = request;
  if (!Array.isArray(messages)) return request;
  const partsOf = (message: Message): unknown[] => (Array.isArray(message?.content) ? message.content : []);
  const links = messages.flatMap(partsOf).flatMap((part) => linkIn(part) ?? []);
  if (links.length === 0 || links.length > (fetching.model.pictures?.maxPictures ?? 0)) return request;
  const files = await downloadAll(new Map(links.map((it) => [it, allowedUrl(it, fetching.hosts)])), fetching);
  function withBytes(part: unknown): unknown {
    const link = linkIn(part);
    if (link === undefined || !isRecord(part)) return part;
    return { ...part, image_url: { ...(isRecord(part.image_url) && part.image_url), url: files.get(link) } };
  }
  const fetched = messages.map((it) => (partsOf(it).length > 0 ? { ...it, content: partsOf(it).map(withBytes) } : it));
  return { ...request, messages: fetched } as GenerateRequest;
}
