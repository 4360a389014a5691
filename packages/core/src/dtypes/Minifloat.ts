const scratch = new DataView(new ArrayBuffer(8));

/** The upper 32 bits of an FP64 value, without the sign. */
function highWord(value: number): number {
  scratch.setFloat64(0, value);
  return scratch.getUint32(0) & 0x7fffffff;
}

/** Many values are converted a run at a time, so that each loop meets one kind of array and stays in the cache. */
const RUN = 2048;
const singles = new Float32Array(RUN);
const singleWords = new Int32Array(singles.buffer);
const runCodes = new Uint16Array(RUN);
/** The places in a run that `roundRun` has left out. */
const hardPlaces = new Uint16Array(RUN);

/**
 * Rounds the first `count` of `singles` into `runCodes`. Rounding to FP32 on the way has changed nothing unless it
 * ended on a tie, so ties and the ends of the range are left out. Gives their number.
 */
function roundRun(count: number, mantissaBits: number, bias: number, largest: number, sign: number): number {
  const dropped = 23 - mantissaBits;
  const half = 1 << (dropped - 1);
  const steps = 1 << mantissaBits;
  const rebias = (127 - bias) * steps;
  let hard = 0;
  for (let i = 0; i < count; i++) {
    const word = singleWords[i];
    const magnitude = word & 0x7fffffff;
    const code = ((magnitude + half) >>> dropped) - rebias;
    if (code > steps && code < largest && (magnitude & (2 * half - 1)) !== half)
      runCodes[i] = code | ((word >> 31) & sign);
    else if (magnitude === 0) runCodes[i] = (word >> 31) & sign;
    else hardPlaces[hard++] = i;
  }
  return hard;
}

/** A BF16 is the upper half of its FP32, which is faster than a table that leaves the cache. */
export function widenBfloat16(codes: Uint16Array, values: Float64Array): void {
  const { length } = codes;
  for (let i = 0; i < length; i++) {
    singleWords[0] = codes[i] << 16;
    values[i] = singles[0];
  }
}

/** `encodeAll` for BF16. Rounding to FP32 on the way matters only where that ends on a tie. */
function narrowToBfloat16(given: Float32Array | Float64Array, codes: Uint16Array): void {
  const { length } = given;
  for (let i = 0; i < length; i++) {
    const value = given[i];
    singles[0] = value;
    const word = singleWords[0];
    if (Number.isNaN(value)) codes[i] = 0x7fff;
    else if ((word & 0xffff) !== 0x8000) codes[i] = (word + 0x8000) >> 16;
    else {
      const excess = Math.abs(value) - Math.abs(singles[0]);
      codes[i] = (word >> 16) + (excess === 0 ? (word >> 16) & 1 : Number(excess > 0));
    }
  }
}

const POWERS = Float64Array.from({ length: 601 }, (_, index) => 2 ** (index - 300));

/** Exactly 2 ** exponent, for exponents from -300 to 300. */
export function powerOfTwo(exponent: number): number {
  return POWERS[exponent + 300];
}

/** The nearest integer, ties to even. */
export function roundEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

/** A float format of 16 bits or fewer. */
export interface Minifloat {
  /** The value of each code. */
  readonly values: Float32Array;
  /** The code of the nearest value. */
  encode(value: number): number;
  /** The same for many values. */
  encodeAll(values: Float32Array | Float64Array, codes: Uint8Array | Uint16Array): void;
}

/** A signed format that rounds ties to even. Without infinities it saturates, and only its last code is NaN. */
function signedFormat(exponentBits: number, mantissaBits: number, hasInfinity: boolean): Minifloat {
  const sign = 1 << (exponentBits + mantissaBits);
  const bias = (1 << (exponentBits - 1)) - 1;
  const steps = 1 << mantissaBits;
  const largest = hasInfinity ? sign - steps : sign - 2;

  const values = new Float32Array(2 * sign).fill(NaN);
  for (let code = 0; code <= largest; code++) {
    const exponent = Math.max(code >> mantissaBits, 1);
    const size = (code - (exponent - 1) * steps) * powerOfTwo(exponent - bias - mantissaBits);
    values[code] = hasInfinity && code === largest ? Infinity : size;
    values[sign + code] = -values[code];
  }

  function encode(value: number): number {
    if (Number.isNaN(value)) return sign - 1;
    const exponent = Math.min(Math.max((highWord(value) >> 20) - 1023, 1 - bias), bias + 2);
    const code = (exponent + bias - 1) * steps + roundEven(Math.abs(value) * powerOfTwo(mantissaBits - exponent));
    return Math.min(code, largest) | (value < 0 || Object.is(value, -0) ? sign : 0);
  }

  function encodeAll(given: Float32Array | Float64Array, codes: Uint8Array | Uint16Array): void {
    for (let first = 0; first < given.length; first += RUN) {
      const run = given.length > RUN ? given.subarray(first, first + RUN) : given;
      singles.set(run);
      const hard = roundRun(run.length, mantissaBits, bias, largest, sign);
      for (let i = 0; i < hard; i++) runCodes[hardPlaces[i]] = encode(run[hardPlaces[i]]);
      codes.set(runCodes.subarray(0, run.length), first);
    }
  }

  return { values, encode, encodeAll };
}

function encodePowerOfTwo(value: number): number {
  if (!Number.isFinite(value)) return 255;
  return Math.min(Math.max(((highWord(value) + 0x80000) >>> 20) - 1023 + 127, 0), 254);
}

export const MINIFLOATS = {
  float16: signedFormat(5, 10, true),
  bfloat16: { ...signedFormat(8, 7, true), encodeAll: narrowToBfloat16 } as Minifloat,
  float8_e4m3fn: signedFormat(4, 3, false),
  float8_e5m2: signedFormat(5, 2, true),
  /** Powers of two alone. It takes the magnitude, and halfway cases go up. */
  float8_e8m0fnu: {
    values: Float32Array.from({ length: 256 }, (_, code) => (code === 255 ? NaN : powerOfTwo(code - 127))),
    encode: encodePowerOfTwo,
    encodeAll(values, codes): void {
      for (let i = 0; i < values.length; i++) codes[i] = encodePowerOfTwo(values[i]);
    },
  },
} satisfies Record<string, Minifloat>;
