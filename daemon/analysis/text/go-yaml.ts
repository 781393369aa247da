// What unquoted text means to kubectl and Helm. They share a Go library, whose rules are neither YAML 1.1 nor 1.2.

const WORDS = new Map<string, boolean | number | null>(
  (
    [
      ['y Y yes Yes YES true True TRUE on On ON', true],
      ['n N no No NO false False FALSE off Off OFF', false],
      [' ~ null Null NULL', null],
      ['.nan .NaN .NAN', Number.NaN],
      ['.inf .Inf .INF +.inf +.Inf +.INF', Number.POSITIVE_INFINITY],
      ['-.inf -.Inf -.INF', Number.NEGATIVE_INFINITY],
    ] as const
  ).flatMap(([words, value]) => words.split(' ').map((word) => [word, value] as const)),
);

const INTEGER = /^([-+]?)(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

/** An integer is a bigint, and any other number a float. */
export type GoScalar = string | boolean | bigint | number | null;

export function goScalarOf(text: string): GoScalar {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !FRACTION.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const float = FLOAT.test(digits) ? Number(digits) : Number.NaN;
  return integerOf(digits) ?? (Number.isFinite(float) ? float : text);
}

/** Undefined beyond 64 bits. */
function integerOf(digits: string): bigint | undefined {
  const [, sign, magnitude] = INTEGER.exec(digits.replace(/^0b([-+])(?=[01]+$)/, '$10b')) ?? [];
  if (!magnitude) return undefined;
  const value = BigInt(magnitude.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return value >= -(2n ** 63n) && value < 2n ** (sign ? 63n : 64n) ? value : undefined;
}

/** A key is read like a value and then turned into text, so `on` is "true". Undefined for one that they refuse. */
export function goKeyOf(key: GoScalar): string | undefined {
  if (key === null || (typeof key === 'bigint' && key >= 2n ** 63n)) return undefined;
  if (typeof key !== 'number') return String(key);
  const float = Math.fround(key);
  if (!Number.isFinite(float)) return Number.isNaN(float) ? '.nan' : `${float < 0 ? '-' : ''}.inf`;
  if (Object.is(float, -0)) return '-0';
  let digits = 1;
  while (Math.fround(Number(float.toPrecision(digits))) !== float) digits++;
  const [mantissa, exponent] = float.toExponential(digits - 1).split('e');
  const power = Number(exponent);
  if (power >= -4 && power < 6) return String(Number(float.toPrecision(digits)));
  return `${mantissa}e${power < 0 ? '-' : '+'}${String(Math.abs(power)).padStart(2, '0')}`;
}

/** Why JSON, which both programs turn YAML into, cannot hold a scalar. */
export function objectionToScalar(value: GoScalar): string | undefined {
  const isLost = typeof value === 'number' && !Number.isFinite(value);
  return isLost ? 'YAML reads this as infinity or NaN, which JSON cannot hold. Put it in quotes' : undefined;
}

export const UNFIT_KEY = 'this cannot be a key. Put it in quotes';
