/** One word for a POSIX shell, whatever the text holds. */
export function quoteForShell(text: string): string {
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function quoteForPowerShell(text: string): string {
  // PowerShell takes typographic quotes for plain ones.
  return `'${text.replace(/['\u2018-\u201b]/g, '$&$&')}'`;
}
