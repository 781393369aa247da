import { isMap } from '../../pods/overlay';

/** YAML forbids these, or takes them for line breaks. */
const UNFIT_FOR_YAML = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** `JSON.stringify`, for plain data that may hold bigints. */
export function jsonText(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value)) return `[${value.map(jsonText).join()}]`;
  if (!isMap(value)) return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${jsonText(member)}`).join()}}`;
}

/** For Helm's values and the server's apply, which read JSON as YAML. */
export function jsonForYaml(value: unknown): string {
  return jsonText(value).replace(UNFIT_FOR_YAML, (unfit) => `\\u${unfit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function holdsBigint(value: unknown): boolean {
  return typeof value === 'object' && value ? Object.values(value).some(holdsBigint) : typeof value === 'bigint';
}
