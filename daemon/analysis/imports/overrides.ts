import type { ServiceFields, TaskFields } from '../../../schema/build-file';
import { JOINED_LISTS } from '../extend';
import { closest, didYouMean, type Problem, warning } from '../problem';
import type { Entry, Located } from '../text/located';
import { fits } from '../variables/inherited';
import type { ImportedWork, Overridden } from './imported';

type Fields = Located<TaskFields> | Located<ServiceFields>;

/** An override's commands take the place of a script. Its other lists add to what was imported. */
const JOINED = new Set<string>([
  ...JOINED_LISTS.filter((key) => key !== 'cmds'),
  'deps',
  'needs',
  'envs',
  'labels',
  'volumes',
  'hostNames',
  'capDrop',
]);

/** The entries of `tasks` or of `services` in a file with imports, some of which change what is imported. */
export class Overrides<F extends Fields> {
  readonly #patterns: Entry<F>[];
  readonly #byName: Map<string, Entry<F>>;
  readonly #used = new Set<Entry<F>>();

  constructor(
    readonly kind: ImportedWork['kind'],
    readonly entries: Entry<F>[],
  ) {
    this.#patterns = entries.filter(isPattern);
    this.#byName = new Map(entries.map((entry) => [entry.key.value, entry]));
  }

  /** The entries that are tasks or services of their own. */
  get others(): Entry<F>[] {
    return this.entries.filter((entry) => !this.#used.has(entry) && !isPattern(entry));
  }

  /** Patterns in their order, and then the name itself. A pattern passes over groups and image tasks, which run no script. */
  layOver(work: ImportedWork, names: string[]): Overridden {
    const takesPatterns = work.kind === 'service' || work.fields.cmds;
    const fitting = [
      ...(takesPatterns ? this.#patterns.filter(({ key }) => names.some((name) => fits(key.value, name))) : []),
      ...names.flatMap((name) => this.#byName.get(name) ?? []),
    ];
    work.imported.configuredAt = [...(work.imported.configuredAt ?? []), ...fitting.map(({ key }) => key)];
    const fields: Record<string, unknown> = work.fields;
    const resets = new Set<string>();
    for (const entry of fitting) {
      this.#used.add(entry);
      const { at: _, reset, ...own } = entry.value as Located<TaskFields>;
      for (const { value: key } of reset ?? []) {
        resets.add(key);
        delete fields[key];
      }
      // So that `tags` and `push` can be added to what a Compose file builds.
      if (own.build && fields.build) own.build = { ...(fields.build as typeof own.build), ...own.build };
      for (const [key, value] of Object.entries(own))
        fields[key] = JOINED.has(key) ? [...((fields[key] as unknown[]) ?? []), ...(value as unknown[])] : value;
    }
    return { has: (key) => fitting.some(({ value }) => key in value), resets: (key) => resets.has(key) };
  }

  /** A misspelt override would otherwise be a task that does nothing. */
  *problems(importedNames: string[]): Generator<Problem> {
    for (const entry of this.entries.filter((each) => !this.#used.has(each))) {
      const { key, value } = entry;
      const standsAlone = [
        'template',
        'cmds',
        'deps',
        'build',
        'extend',
        'image',
        'cmd',
        'selector',
        'manifests',
        'helm',
      ].some((each) => each in value);
      const suggestion = isPattern(entry) || standsAlone ? undefined : closest(key.value, importedNames);
      if (isPattern(entry) || suggestion)
        yield warning(
          'no-effect',
          key.at,
          `"${key.value}" overrides no imported ${this.kind}.${didYouMean(suggestion)}`,
          { suggestion },
        );
    }
  }
}

function isPattern({ key }: Entry<unknown>): boolean {
  return key.value.includes('*');
}
