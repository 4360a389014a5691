const isOn = (name: string): boolean => process.env[name] === "1";

/** Switches from the environment, read once: `process.env` is too slow for every call. */
export const settings = {
  portable: isOn("WARPFUSE_PORTABLE"),
  log: isOn("WARPFUSE_LOG"),
  check: isOn("WARPFUSE_CHECK"),
  pool: process.env.WARPFUSE_POOL !== "0",
};
