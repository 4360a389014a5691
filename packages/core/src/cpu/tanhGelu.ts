/** GELU in its tanh form, written with a sigmoid so that it does not cancel for negative `x`. */
export function tanhGelu(x: number): number {
  return x / (1 + Math.exp(-Math.sqrt(8 / Math.PI) * (x + 0.044715 * x * x * x)));
}
