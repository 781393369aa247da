import path from 'node:path';
import type { ServiceFields } from '../../../../schema/build-file';
import { portablePath } from '../../paths';
import { type Problem, unknownName } from '../../problem';
import type { Entry, Leaf, Located } from '../../text/located';
import { isNull, type YamlNode } from '../../text/yaml-tree';
import { literal } from '../imported';
import { type ComposeService, type Resource, readResource, readService } from './keys';
import { pairsAt } from './merge';
import { type ComposeProject, namesOf, type Part } from './project';
import { Values } from './values';

export type Fields = Omit<Located<ServiceFields>, 'at'>;

/** One service of a Compose project, while it is translated. */
export class Reading {
  readonly problems: Problem[];
  readonly values: Values;
  readonly keys: ComposeService;

  constructor(
    readonly project: ComposeProject,
    readonly part: Part,
    readonly key: Leaf,
    readonly node: YamlNode,
  ) {
    this.problems = [...part.problems, ...project.problemsOf(key.value)];
    this.values = new Values(part.dotenvs, this.problems);
    // What a broken text seems to say is a guess.
    const isBroken = part.problems.some(({ code }) => code === 'syntax');
    this.keys = readService(key.value, node, isBroken ? [] : this.problems);
  }

  /** From the service's directory, so that cache keys do not depend on the checkout. */
  relative(text: string, at: Leaf['at']): string {
    if (text.startsWith('~') || path.isAbsolute(text)) return text;
    return `./${portablePath(this.part.directory, this.project.pathOf(text, at))}`;
  }

  /** The entries of a section of the top level, in any file of the project. */
  declared(kind: string) {
    return this.project.parts.flatMap(({ tree }) => pairsAt(tree, kind));
  }

  resource(kind: 'networks' | 'secrets' | 'configs', name: Leaf): Resource | undefined {
    const declared = this.declared(kind);
    const found = declared.find(({ key }) => key.text === name.value);
    if (found) return readResource(kind, found.value, this.problems);
    if (kind !== 'networks' || name.value !== 'default')
      this.problems.push(unknownName('unknown-name', `entry of the file's "${kind}" named`, name, namesOf(declared)));
    return undefined;
  }

  /** For `environment` or `args` in `node`, where a name without a value takes the caller's. */
  variables(node: YamlNode | undefined, key: string, entries: Entry<Leaf>[] = []): Entry<Leaf>[] {
    const passed = new Set(namesOf(pairsAt(node, key).filter(({ value }) => isNull(value))));
    return entries.flatMap((entry) => {
      const name = literal(this.values.fixed(entry.key), entry.key.at);
      const value = passed.has(entry.key.value) ? this.values.passed(name) : this.values.text(entry.value);
      return value && name.value ? { key: name, value } : [];
    });
  }
}

/** Overrides tell the keys that are set by whether they are there. */
export function withoutUnset<T extends object>(fields: T): T {
  const isSet = (value: unknown) => value !== undefined && !(Array.isArray(value) && !value.length);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isSet(value))) as T;
}
