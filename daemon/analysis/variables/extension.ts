// A value such as `tools:$PATH`, which is complete only where its command runs.

import { variableIn } from '../../../schema/variable-names';

/** Text, the value that is there already, or a separator that goes only with such a value. */
type Piece = string | { fallback: string } | { separator: string };
export type Extension = Piece[];

export const SEPARATORS = ':;, ';

/** Stands for the value that is there, while the text around it is put together. No other text holds a NUL. */
export function gapFor(fallback: string): string {
  return `\0${fallback.replaceAll('\0', '')}\0`;
}

/** Undefined for a text without gaps. */
export function extensionOf(text: string): Extension | undefined {
  const parts = text.split('\0');
  if (parts.length === 1) return undefined;
  const pieces: Extension = [];
  let before = parts[0] ?? '';
  for (let index = 1; index < parts.length; index += 2) {
    const [fallback = '', after = ''] = parts.slice(index, index + 2);
    // An empty entry in a search path would mean the current folder.
    const isSeparator = (mark: string) => !fallback && mark !== '' && SEPARATORS.includes(mark);
    const [left, right] = [before.slice(-1), after.charAt(0)];
    if (isSeparator(left)) pieces.push(before.slice(0, -1), { separator: left }, { fallback });
    else if (isSeparator(right)) pieces.push(before, { fallback }, { separator: right });
    else pieces.push(before, { fallback });
    before = !isSeparator(left) && isSeparator(right) ? after.slice(1) : after;
  }
  return [...pieces, before].filter((piece) => piece !== '');
}

export function extend(extension: Extension, base: string | undefined): string {
  const textOf = (piece: Piece) => {
    if (typeof piece === 'string') return piece;
    return 'fallback' in piece ? base || piece.fallback : base ? piece.separator : '';
  };
  return extension.map(textOf).join('');
}

export function extendAll(
  extensions: Record<string, Extension>,
  bases: Record<string, string | undefined>,
): Record<string, string> {
  return Object.fromEntries(
    Object.entries(extensions).map(([name, each]) => [name, extend(each, variableIn(bases, name))]),
  );
}

/** In the syntax of a shell or a Dockerfile. */
export function expansionOf(name: string, extension: Extension, quote = (text: string) => text): string {
  const textOf = (piece: Piece) => {
    if (typeof piece === 'string') return quote(piece);
    if ('separator' in piece) return `\${${name}:+${quote(piece.separator)}}`;
    return piece.fallback ? `\${${name}:-${quote(piece.fallback)}}` : `\${${name}}`;
  };
  return extension.map(textOf).join('');
}
