/** Where VS Code would turn `$(name)` into an icon, or `[text](command:…)` into a link, users' text stays text. */
export function asText(text: string): string {
  return text.replaceAll('$(', '$\u200b(').replaceAll('](', ']\u200b(');
}
