// Each pattern allows the usual spellings of its format, which every validator takes. Rare ones, such as leap seconds
// or quoted mailboxes, are never written.

export interface StringFormat {
  readonly pattern: string;
  readonly maxLength?: number;
}

const LEAP_YEAR = "(?:\\d\\d(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)";
const MONTH_AND_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)";
const DATE = `(?!0000)(?:\\d{4}-${MONTH_AND_DAY}|${LEAP_YEAR}-02-29)`;
const HOUR_AND_MINUTE = "(?:[01]\\d|2[0-3]):[0-5]\\d";
const TIME = `${HOUR_AND_MINUTE}:[0-5]\\d(?:\\.\\d{1,9})?(?:Z|[+-]${HOUR_AND_MINUTE})`;
const amounts = (units: string): string => [...units].map((it) => `(?:\\d{1,9}${it})?`).join("");
const DURATION = `P(?:\\d{1,9}W|(?=.)${amounts("YMD")}(?:T(?=.)${amounts("HMS")})?)`;

const HEX = "[0-9a-fA-F]";
const uuid = (version: string, variant: string): string =>
  `${HEX}{8}-${HEX}{4}-${version}${HEX}{3}-${variant}${HEX}{3}-${HEX}{12}`;

const OCTET = "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const IPV4 = `${OCTET}(?:\\.${OCTET}){3}`;
const groups = (least: number, most: number): string =>
  most === 0 ? "" : `(?:${HEX}{1,4}(?::${HEX}{1,4}){${Math.max(least - 1, 0)},${most - 1}})${least === 0 ? "?" : ""}`;
const SHORTENED_IPV6 = Array.from({ length: 8 }, (_, before) => `${groups(before, before)}::${groups(0, 7 - before)}`);
const IPV6 = `(?:${groups(8, 8)}|${SHORTENED_IPV6.join("|")}|::ffff:${IPV4})`;

const LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const WORDS = "[a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*";
const MAILBOX_PART = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
const EMAIL = `${MAILBOX_PART}(?:\\.${MAILBOX_PART})*@(?:${WORDS}\\.)+[a-zA-Z]{2,}`;

// These also pass `new URL`, which reads a host that ends in digits as an address.
const urlText = (extra: string): string => `(?:[\\w.~!$&'()*+,;=:@${extra}-]|%${HEX}{2})`;
const PORT = "(?::(?:[1-5]\\d{4}|6[0-4]\\d{3}|[1-9]\\d{0,3}))?";
const AUTHORITY = `(?:${IPV4}|(?:${WORDS}\\.)*(?=[a-zA-Z])${WORDS})${PORT}`;
const PATH = `(?:/${urlText("/")}*)?`;
const QUERY_AND_FRAGMENT = `(?:\\?${urlText("/?")}*)?(?:#${urlText("/?")}*)?`;
const WITH_HOST = `(?!file:)[a-z][a-z0-9+.-]*://${AUTHORITY}${PATH}`;
const WITHOUT_HOST = `(?:mailto|urn|tel|data):${urlText("")}+${PATH}|file:///${urlText("/")}*`;
const URI = `(?:${WITH_HOST}|${WITHOUT_HOST})${QUERY_AND_FRAGMENT}`;
const RELATIVE = `(?!//)(?:[\\w.~-]|%${HEX}{2})*${PATH}${QUERY_AND_FRAGMENT}`;

const base64 = (digit: string): string => `(?:${digit}{4})*(?:${digit}{2}==|${digit}{3}=)?`;

const whole = (pattern: string): StringFormat => ({ pattern: `^(?:${pattern})$` });

export const STRING_FORMATS: ReadonlyMap<string, StringFormat> = new Map([
  ["date", whole(DATE)],
  ["time", whole(TIME)],
  ["date-time", whole(`${DATE}T${TIME}`)],
  ["duration", whole(DURATION)],
  ["email", { ...whole(EMAIL), maxLength: 254 }],
  ["hostname", { ...whole(`${LABEL}(?:\\.${LABEL})*`), maxLength: 253 }],
  ["ipv4", whole(IPV4)],
  ["ipv6", whole(IPV6)],
  ["ipvanyaddress", whole(`${IPV4}|${IPV6}`)],
  ["uri", whole(URI)],
  ["url", whole(URI)],
  ["uri-reference", whole(`${URI}|${RELATIVE}`)],
  ["json-pointer", whole("(?:/(?:[^~]|~[01])*)?")],
  ["byte", whole(base64("[a-zA-Z0-9+/]"))],
  ["base64", whole(base64("[a-zA-Z0-9+/]"))],
  ["base64url", whole(base64("[a-zA-Z0-9_-]"))],
  ["uuid", whole(uuid(HEX, HEX))],
  ...[..."1345678"].map((version) => [`uuid${version}`, whole(uuid(version, "[89abAB]"))] as const),
]);

/** The widths of OpenAPI's integers, in bits. */
export const INTEGER_FORMATS: ReadonlyMap<string, number> = new Map([
  ["int32", 32],
  ["int64", 64],
]);

/** Formats that any string or number has. */
export const HINT_FORMATS: ReadonlySet<string> = new Set([
  "binary",
  "double",
  "float",
  "password",
  "path",
  "file-path",
  "directory-path",
]);

/** zod's pattern for a host name follows from the format's own. It counts twice over, and so takes 30,000 states. */
export const ZOD_HOSTNAME =
  "^(?=.{1,253}\\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?" +
  "(?:\\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\\.?$";
