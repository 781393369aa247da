// Users' text in a hover, where it must stay text.

export function escapeMarkdown(text: string): string {
  return text.replace(/[\\`*_[\]<>#!|~&]/g, '\\$&');
}

export function code(text: string): string {
  const [fence, pad] = [fenceFor(text, 1), text.includes('`') || !text ? ' ' : ''];
  return `${fence}${pad}${text.replace(/\s/g, ' ')}${pad}${fence}`;
}

export function fenced(yaml: string): string {
  return `${fenceFor(yaml, 3)}yaml\n${yaml}${fenceFor(yaml, 3)}`;
}

function fenceFor(text: string, shortest: number): string {
  return '`'.repeat(Math.max(shortest, ...(text.match(/`+/g) ?? []).map(({ length }) => length + 1)));
}
