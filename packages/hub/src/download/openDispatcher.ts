import { WarpfuseError } from "@warpfuse/core";
import type { Dispatcher } from "undici";
import { variable } from "./hubSettings.ts";

const MOST_REDIRECTS = 10;

function proxyFor(scheme: "http" | "https"): string {
  const name = `${scheme.toUpperCase()}_PROXY`;
  const given = variable(name.toLowerCase(), name, "all_proxy", "ALL_PROXY");
  if (!given) return "";
  const url = given.includes("://") ? given : `http://${given}`;
  if (URL.canParse(url)) return url;
  // The value may hold a password.
  throw new WarpfuseError("ERR_ARGUMENT", `${name} or ALL_PROXY is not a URL such as http://proxy:3128`);
}

/** Connections through the environment's proxy. Redirects are followed; one to another origin loses the token. */
export async function openDispatcher(endpoint: string, timeout: number): Promise<Dispatcher> {
  // Loading it takes a tenth of a second, which a local or cached model need not wait.
  const { EnvHttpProxyAgent, Pool, interceptors } = await import("undici");
  const httpsProxy = proxyFor("https");
  return new EnvHttpProxyAgent({
    // undici would send HTTPS through HTTP_PROXY too, which Python and curl do not.
    httpProxy: httpsProxy || /^http:/i.test(endpoint) ? proxyFor("http") : "",
    httpsProxy,
    // Proxies often open tunnels to port 443 alone.
    proxyTunnel: false,
    connect: { timeout },
    proxyTls: { timeout },
    clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: timeout }),
  }).compose(interceptors.redirect({ maxRedirections: MOST_REDIRECTS }));
}
