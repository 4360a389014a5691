const scratch = new DataView(new ArrayBuffer(8));

/** The upper 32 bits of an FP64 value, without the sign. */
function highWord(value: number): number {
  scratch.setFloat64(0, value);
  return scratch.getUint32(0) & 0x7fffffff;
}

const single = new Float32Array(1);
const singleWord = new Int32Array(single.buffer);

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

  // Rounding to FP32 on the way changes nothing unless it ends on a tie. Ties and the ends of the range go to `encode`.
  function encodeAll(given: Float32Array | Float64Array, codes: Uint8Array | Uint16Array): void {
    const dropped = 23 - mantissaBits;
    const half = 1 << (dropped - 1);
    const rebias = (127 - bias) * steps;
    for (let i = 0; i < given.length; i++) {
      single[0] = given[i];
      const magnitude = singleWord[0] & 0x7fffffff;
      const code = ((magnitude + half) >>> dropped) - rebias;
      const isPlain = code > steps && code < largest && (magnitude & (2 * half - 1)) !== half;
      codes[i] = isPlain ? code | ((singleWord[0] >> 31) & sign) : encode(given[i]);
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
  bfloat16: signedFormat(8, 7, true),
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
