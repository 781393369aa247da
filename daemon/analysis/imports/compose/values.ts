// When a Compose file's values are read: at once, or for each caller if they hold references.

import { InvalidField } from '../../keys/fields';
import { LIMITS } from '../../limits';
import { error, type Problem, warning } from '../../problem';
import type { Filled, Filling, Leaf } from '../../text/located';
import type { Dotenv, DotenvEntry } from '../../variables/dotenv';
import { literal } from '../imported';
import { interpolate, MissingVariable } from './interpolate';

/** Makes a build file's values of Compose's, whose references `read` fills. It may throw `InvalidField`. */
type Translation = (read: (leaf: Leaf | undefined) => string) => string | string[];

export class Values {
  /** See `Imported.checks`. */
  readonly checks: Leaf[] = [];

  constructor(
    /** The nearest first. */
    readonly dotenvs: Dotenv[],
    readonly problems: Problem[],
  ) {}

  /** For a field that is made of `parts`. `written` stands for it where no caller is known. */
  translated(written: Leaf, parts: (Leaf | undefined)[], translate: Translation): Leaf[] {
    const fill = (filling: Filling) => this.#fill(written, filling, translate);
    if (parts.some((part) => part?.value.includes('$'))) return [{ ...literal(written.value, written.at), fill }];
    return fill({ given: () => undefined, problems: this.problems });
  }

  each(leaf: Leaf, translate: (text: string) => string | string[] = (text) => text): Leaf[] {
    return this.translated(leaf, [leaf], (read) => translate(read(leaf)));
  }

  text(leaf: Leaf | undefined): Leaf | undefined {
    return leaf && this.each(leaf)[0];
  }

  /** For a variable that is listed without a value. It has none if the caller has none. */
  passed({ value: name, at }: Leaf): Leaf {
    const written = literal(`\${${name}}`, at);
    const fill = (filling: Filling) =>
      this.#attempt(written, filling.problems, () => {
        const value = this.#lookUp(name, filling, new Map());
        return value === undefined ? [] : [{ ...written, value, shown: written.value }];
      });
    return { ...written, fill };
  }

  /** An entry of an `env_file`, which sees the entries above it. Its value is as private as those of `.env`. */
  entry(entry: DotenvEntry, files: Dotenv[]): Leaf {
    const written = literal(`\${${entry.name}}`, entry.at);
    const values = new Values([...this.dotenvs, ...files], this.problems);
    const fill = (filling: Filling) =>
      this.#attempt(written, filling.problems, () => [
        { ...written, value: values.#valueOf(entry, filling, new Map()), shown: written.value },
      ]);
    return { ...written, fill };
  }

  /**
   * For what shapes the project, and so is read before any caller is known: by `.env` and the defaults. A caller
   * whose variables would make it something else is refused.
   */
  fixed(leaf: Leaf): string;
  fixed(leaf: Leaf | undefined): string | undefined;
  fixed(leaf: Leaf | undefined): string | undefined {
    if (!leaf?.value.includes('$')) return leaf?.value;
    const valueFor = (filling: Filling) => this.#fill(leaf, filling, (read) => read(leaf))[0]?.value ?? '';
    const value = valueFor({ given: () => undefined, problems: [] });
    const fill = (filling: Filling) => {
      const message = `"${leaf.value}" is read when the project loads, so its variables count only in .env. Set them there`;
      if (valueFor(filling) !== value) filling.problems.push(error('unset-variable', leaf.at, message));
      return [];
    };
    this.checks.push({ ...leaf, fill });
    return value;
  }

  /** A fixed value in the form that `parse` gives it. */
  parsed<T>(leaf: Leaf | undefined, parse: (text: string) => T): Leaf<T> | undefined {
    return (
      leaf &&
      this.#attempt(leaf, this.problems, () => [{ ...leaf, isLiteral: true, value: parse(this.fixed(leaf)) }])[0]
    );
  }

  flag(leaf: Leaf | undefined): Leaf<boolean> | undefined {
    return this.parsed(leaf, (text) => {
      if (!/^(true|yes|y|on|false|no|n|off)$/i.test(text)) throw new InvalidField('must be true or false');
      return /^(t|y|on)/i.test(text);
    });
  }

  #fill(written: Leaf, filling: Filling, translate: Translation): Filled[] {
    let shown: string | undefined;
    let lacksVariable = false;
    const known = new Map();
    const read = (leaf: Leaf | undefined) =>
      interpolate(leaf?.value ?? '', {
        get: (name) => {
          const value = this.#lookUp(name, filling, known);
          if (value !== undefined) shown = written.value;
          return value;
        },
        onUnset(name) {
          lacksVariable = true;
          filling.problems.push(unset(name, leaf ?? written));
        },
      });
    const problems: Problem[] = [];
    const texts = this.#attempt(written, problems, () => [translate(read)].flat());
    // It is then no fault of the file.
    filling.problems.push(
      ...problems.map((each): Problem => (lacksVariable ? { ...each, code: 'unset-variable' } : each)),
    );
    return texts.map((text) => ({ ...literal(text, written.at), shown }));
  }

  #attempt<T>({ value, at }: Leaf, problems: Problem[], make: () => T[]): T[] {
    try {
      return make();
    } catch (thrown) {
      if (thrown instanceof MissingVariable) problems.push(error('unset-variable', at, thrown.message));
      else if (thrown instanceof InvalidField)
        problems.push(error('invalid-value', at, `"${value}" ${thrown.message}`));
      else throw thrown;
      return [];
    }
  }

  #lookUp(name: string, filling: Filling, known: Known, asker?: DotenvEntry): string | undefined {
    const given = filling.given(name);
    if (given !== undefined) return given;
    for (const file of this.dotenvs) {
      let entry = file.get(name);
      while (asker && entry?.at.file === asker.at.file && entry.at.start >= asker.at.start) entry = entry.hides;
      if (entry && known.get(entry) !== OPEN) return this.#valueOf(entry, filling, known);
    }
    return undefined;
  }

  #valueOf(entry: DotenvEntry, filling: Filling, known: Known): string {
    if (entry.isLiteral || !entry.text.includes('$')) return entry.text;
    const earlier = known.get(entry);
    if (typeof earlier === 'string') return earlier;
    if ([...known.values()].filter((each) => each === OPEN).length >= LIMITS.linkDepth)
      throw new InvalidField(`leads through more than ${LIMITS.linkDepth} entries that refer to each other`);
    known.set(entry, OPEN);
    const value = interpolate(entry.text.replaceAll('\\$', '$$$$'), {
      get: (name) => this.#lookUp(name, filling, known, entry),
      // The name may be a part of a password.
      onUnset() {
        const message = `${entry.name} refers to a variable that is not set. For a dollar sign, use single quotes`;
        filling.problems.push(warning('unset-variable', entry.at, message));
      },
    });
    known.set(entry, value);
    return value;
  }
}

const OPEN = Symbol('being filled');
type Known = Map<DotenvEntry, string | typeof OPEN>;

function unset(name: string, { at }: Leaf): Problem {
  return warning('unset-variable', at, `variable ${name} is not set, and counts as empty`);
}
