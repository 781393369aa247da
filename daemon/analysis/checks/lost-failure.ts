// Finds a command whose failure a script would pass over. In doubt, it finds none.
import { outlineOf, SUBSTITUTION } from '../keys/shell-text';

/** Its author has thought about failures. */
const DELIBERATE =
  /\bset( +[-+]o +\w+| +[-+]\w+){0,8}? +([-+][a-z]*e|[-+][a-z]*o +errexit)|\btrap\b.{0,200}\bERR\b|\$\{?\?|PIPESTATUS/;
const HARMLESS =
  /^(echo|printf|export|local|readonly|unset|set|shift|trap|umask|true|:|exit|return|break|continue|!)( |$)/;
const KEYWORD = /^(?:(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|[{}])(?= |$)|[()])/;
const FUNCTION = /^(?:function [\w:.-]+(?: ?\(\))?|[\w:.-]+ ?\(\)) ?/;

interface Block {
  isFunction: boolean;
  /** One of its earlier branches ended in a command that may fail. */
  mayHaveFailed: boolean;
}

export function losesFailure(script: string): boolean {
  if (!script.trim().includes('\n') || DELIBERATE.test(script.replace(/^[ \t]*#.*/gm, ''))) return false;
  const statements = outlineOf(script)
    .replace(/[ \t]+/g, ' ')
    .replace(/(&&|\|)\s+/g, '$1 ')
    .replace(/[=<>]\([^()]*\)|\(\([^()]*\)\)/g, '=_')
    .split(/(;;)|[;\n]/);
  const blocks: Block[] = [];
  let mayHaveFailed = false;
  let isCondition = false;
  let isPattern = false;
  let isFunction = false;

  function endBranch(): void {
    const block = blocks.at(-1);
    if (block) block.mayHaveFailed ||= mayHaveFailed;
    mayHaveFailed = false;
  }
  function endBlock(rest: string): void {
    endBranch();
    const block = blocks.pop();
    mayHaveFailed = !!block?.mayHaveFailed && !block.isFunction && !isHandled(rest);
  }

  for (const statement of statements) {
    let rest = statement?.trim() ?? '';
    if (rest === ';;') {
      endBranch();
      isPattern = true;
      continue;
    }
    while (rest) {
      if (isPattern && !rest.startsWith('esac')) rest = rest.slice(rest.indexOf(')') + 1).trim();
      isPattern = false;
      isFunction ||= FUNCTION.test(rest);
      rest = rest.replace(FUNCTION, '');
      const keyword = KEYWORD.exec(rest)?.[0];
      if (!keyword) break;
      rest = rest.slice(keyword.length).trim();
      if (/^(fi|done|esac|[})])$/.test(keyword)) {
        endBlock(rest);
        rest = /[{(]$/.test(rest) ? rest.slice(-1) : '';
      } else if (/^(then|do|else|elif)$/.test(keyword)) {
        endBranch();
        isCondition = keyword === 'elif';
      } else {
        if (mayHaveFailed) return true;
        blocks.push({ isFunction, mayHaveFailed: false });
        isFunction = false;
        isPattern = keyword === 'case';
        isCondition ||= /^(if|for|while|until)$/.test(keyword);
        if (isPattern) rest = rest.replace(/^.*? in( |$)/, '');
      }
    }
    if (!rest || isCondition) continue;
    if (mayHaveFailed && !/^(exit|return)( [1-9]\d*)?$/.test(rest)) return true;
    // As in `a || {`: what follows belongs to this command.
    const opens = /(&&|\|) ?[{(]/.test(rest) && !/\)[^(]*$/.test(rest);
    if (opens) blocks.push({ isFunction: false, mayHaveFailed: false });
    mayHaveFailed = !opens && mayFail(rest);
    if (!opens && rest.split(')').length > rest.split('(').length) endBlock(rest.slice(rest.lastIndexOf(')')));
  }
  return false;
}

function isHandled(command: string): boolean {
  return command.includes('||') || command.endsWith('&');
}

function mayFail(command: string): boolean {
  if (isHandled(command) || /^(\[\[?|test) .*&&/.test(command)) return false;
  const program = command.replace(/^([A-Za-z_]\w*\+?=\S*( |$))+/, '');
  if (!program) return command.includes(SUBSTITUTION);
  return !HARMLESS.test(program) || /&&|\|/.test(program);
}
