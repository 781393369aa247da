import { hasRawBytes } from './file-names';

/** One word for a POSIX shell, whatever the text holds. */
export function quoteForShell(text: string): string {
  // The shell's own printf gives the bytes, since a script travels as UTF-8.
  const octal = (byte: string) => `'"$(printf '\\${(byte.charCodeAt(0) - 0xdc00).toString(8)}')"'`;
  if (hasRawBytes(text)) return `'${text.replaceAll("'", `'\\''`).replace(/[\udc80-\udcff]/gu, octal)}'`;
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function quoteForPowerShell(text: string): string {
  // PowerShell takes typographic quotes for plain ones.
  return `'${text.replace(/['\u2018-\u201b]/g, '$&$&')}'`;
}
