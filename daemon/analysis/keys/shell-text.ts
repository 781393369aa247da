// A rough reading of POSIX shell text: enough to see its operators, and no judge of its syntax.

/** Stands for text in quotes, and for an expansion. */
const WORD = '_';
/** Stands for a command inside a word. */
export const SUBSTITUTION = '$_';

/** Whether a command line means something else when it is only split into words. */
export function needsShell(script: string, isSet: (name: string) => boolean): boolean {
  const outline = outlineOf(script).trim();
  // A lone `&` or `;` inside a word is more likely part of a URL or a connection string.
  if (/[|<>\n]|&&|[&;](\s|$)|\s[&;]|^(!\s|\(|[A-Za-z_]\w*=)/.test(outline)) return true;
  // One that starts a shell itself has left its expansions to that.
  if (/^(\S*\/)?\w*sh\s+-\w*c\s/.test(outline)) return false;
  const expanded = script.replace(/\\.|("(?:\\.|[^"\\])*")|'[^']*'/gs, '$1');
  const names = [...expanded.matchAll(/\$\{?([A-Za-z_]\w*)/g)];
  return /\$[({]|`/.test(expanded) || names.some(([, name = '']) => isSet(name));
}

const CLOSERS: Record<string, string> = { '"': '"', '`': '`', '$(': ')', '${': '}', '(': ')' };
const HERE_DOCUMENT = /<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)/y;

/** The script without its comments, here-documents and continued lines, and with nothing inside quotes or expansions. */
export function outlineOf(script: string): string {
  let outline = '';
  const open: string[] = [];
  let documents: string[] = [];
  const put = (text: string) => {
    if (!open.length) outline += text;
  };
  const indexAfter = (mark: string, from: number) => script.indexOf(mark, from) + 1 || script.length + 1;

  for (let index = 0; index < script.length; ) {
    const mark = script.charAt(index);
    const pair = script.slice(index, index + 2);
    const isCode = open.at(-1) !== '"' && open.at(-1) !== '}';
    HERE_DOCUMENT.lastIndex = index;
    const document = isCode && !open.length && pair === '<<' && HERE_DOCUMENT.exec(script);
    let next = index + 1;
    if (mark === '\\') {
      put(pair === '\\\n' ? ' ' : WORD);
      next++;
    } else if (mark === open.at(-1)) open.pop();
    else if (
      pair === '$(' ||
      pair === '${' ||
      mark === '"' ||
      mark === '`' ||
      (mark === '(' && isCode && open.length)
    ) {
      if ((pair === '$(' && script[index + 2] !== '(') || mark === '`') outline += SUBSTITUTION;
      else put(WORD);
      open.push(CLOSERS[pair] ?? CLOSERS[mark] ?? '');
      if (mark === '$') next++;
    } else if (mark === "'" && open.at(-1) !== '"') {
      put(WORD);
      next = indexAfter("'", next);
    } else if (mark === '#' && isCode && /^[\s;&|(]?$/.test(script.charAt(index - 1)))
      next = indexAfter('\n', next) - 1;
    else if (script.startsWith('<<<', index)) {
      put('<');
      next += 2;
    } else if (document) {
      put('<');
      documents.push((document[2] ?? '').replace(/['"\\]/g, ''));
      next = HERE_DOCUMENT.lastIndex;
    } else {
      put(mark);
      if (mark === '\n') {
        for (const delimiter of documents) {
          for (let line: string | undefined; line !== delimiter && next < script.length; ) {
            const end = indexAfter('\n', next);
            line = script.slice(next, end - 1).replace(/^\t+/, '');
            next = end;
          }
        }
        documents = [];
      }
    }
    index = next;
  }
  return outline;
}
