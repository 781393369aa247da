import fs from 'node:fs';
import { groupBy } from '../../../schema/groups';
import { ancestorsOf } from '../../analysis/paths';
import { isSource, mayHoldSources, type Part, type SourceSet } from '../../analysis/patterns/sources';
import { tryOrUndefined } from '../../system/async';
import { partDigester, partsOf } from '../packages/parts';
import type { Change } from './changes';

type Digester = Awaited<ReturnType<typeof partDigester>>;

/** Says which change is to one of a task's sources. */
export class ChangedSources {
  readonly #within: Map<string, Change[]>;
  readonly #trees: Change[];
  readonly #digesters = new Map<Change, Promise<Digester[]>>();

  constructor(changes: Change[]) {
    this.#within = groupBy(changes, ({ path }) => [path, ...ancestorsOf(path)]);
    this.#trees = changes.filter(({ isTree }) => isTree);
  }

  firstWithin(folder: string): Change | undefined {
    return this.#within.get(folder)?.[0];
  }

  async firstOf(sources: SourceSet): Promise<Change | undefined> {
    const parts = partsOf(sources);
    for (const { base } of sources.includes)
      for (const change of this.#within.get(base) ?? []) {
        const part = parts.get(change.path);
        if (isSource(sources, change.path) && (!part || (await this.#differs(change, part)))) return change;
      }
    return this.#trees.find(({ path }) => mayHoldSources(sources, path));
  }

  async #differs(change: Change, part: Part): Promise<boolean> {
    const digesters = this.#digesters.get(change) ?? digestersOf(change, part);
    this.#digesters.set(change, digesters);
    const [before, now] = (await digesters).map((digestOf) => digestOf(part));
    return before === undefined || before !== now;
  }
}

async function digestersOf({ path, before }: Change, { of }: Part): Promise<Digester[]> {
  const texts = [await before?.(), tryOrUndefined(() => fs.readFileSync(path, 'utf8'))];
  return Promise.all(texts.map((text) => partDigester(path, text ?? '', of)));
}
