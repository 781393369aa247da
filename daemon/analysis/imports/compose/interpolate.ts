// Compose's references: `$NAME`, `${NAME}`, `$$`, and `${NAME:-text}` with `-`, `?` or `+`, with or without the colon.

import { InvalidField } from '../../keys/fields';
import { LIMITS } from '../../limits';
import { closeOf } from '../../variables/references';

export interface Variables {
  get(name: string): string | undefined;
  onUnset(name: string): void;
}

/** A `${NAME:?reason}` whose variable has no value. */
export class MissingVariable extends Error {}

const MALFORMED = 'has a reference that Compose cannot read. Write ${NAME}, ${NAME:-text}, or $$ for a dollar sign';

export function interpolate(text: string, variables: Variables, depth = 0): string {
  if (depth > LIMITS.nesting) throw new InvalidField(`nests references more than ${LIMITS.nesting} deep`);
  const opening = /\$(?:(\$)|([A-Za-z_]\w*)|\{(?:([A-Za-z_]\w*)(\}|:?[-?+]))?)/g;
  let result = '';
  let done = 0;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [, dollar, bare, name = bare, mark = '}'] = match;
    result += text.slice(done, match.index);
    done = opening.lastIndex;
    if (dollar) result += '$';
    else if (!name) throw new InvalidField(MALFORMED);
    else if (mark === '}') result += variables.get(name) ?? variables.onUnset(name) ?? '';
    else {
      const word = text.slice(done, closingBraceOf(text, done));
      done += word.length + 1;
      opening.lastIndex = done;
      const value = variables.get(name);
      const isSet = mark.startsWith(':') ? !!value : value !== undefined;
      if (mark.endsWith('?') && !isSet) throw new MissingVariable(`variable ${name} is required${word && `: ${word}`}`);
      if (mark.endsWith('+')) result += isSet ? interpolate(word, variables, depth + 1) : '';
      else result += isSet ? value : interpolate(word, variables, depth + 1);
    }
    if (result.length > text.length + LIMITS.valueLength)
      throw new InvalidField(`grows by more than ${LIMITS.valueLength} characters through its references`);
  }
  return result + text.slice(done);
}

function closingBraceOf(text: string, from: number): number {
  const close = closeOf(text, from);
  if (!close) throw new InvalidField(MALFORMED);
  return close.end - 1;
}
