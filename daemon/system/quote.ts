import { UserError } from '../../schema/errors';
import { hasRawBytes } from './file-names';

export const DEFAULT_HOST_SHELL = process.platform === 'win32' ? 'powershell.exe' : '/bin/sh';

export const QUOTE = { posix: quoteForShell, powershell: quoteForPowerShell, cmd: quoteForCmd };

export function dialectOf(shell: string): keyof typeof QUOTE {
  if (/pwsh|powershell/i.test(shell)) return 'powershell';
  return /(^|[\\/])cmd(\.exe)?$/i.test(shell) ? 'cmd' : 'posix';
}

/** One word for a POSIX shell, whatever the text holds. */
export function quoteForShell(text: string): string {
  // The shell's own printf gives the bytes, since a script travels as UTF-8.
  const octal = (byte: string) => `'"$(printf '\\${(byte.charCodeAt(0) - 0xdc00).toString(8)}')"'`;
  if (hasRawBytes(text)) return `'${text.replaceAll("'", `'\\''`).replace(/[\udc80-\udcff]/gu, octal)}'`;
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function quoteForPowerShell(text: string): string {
  // PowerShell takes typographic quotes for plain ones.
  return `'${text.replace(/['\u2018-\u201b]/g, '$&$&')}'`;
}

/** It stays in quotes, which unlike carets also hold when a batch file passes it on. */
function quoteForCmd(text: string): string {
  if (/[\r\n]/.test(text)) throw new UserError('cmd.exe cannot pass an argument with a line break');
  if (/^[\w+./:@\\-]+$/.test(text)) return text;
  // The program reads backslashes before a quote in pairs.
  const inQuotes = (part: string) => `"${part.replace(/\\+(?="|$)/g, '$&$&').replaceAll('"', '""')}"`;
  // Quotes do not keep `%NAME%` as text, but they make it the name of no variable.
  return text
    .split('%')
    .map((part) => (part || !text ? inQuotes(part) : ''))
    .join('^%');
}
