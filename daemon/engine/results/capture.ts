import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { outputHolding } from '../../analysis/keys/outputs';
import { containerPathOf, isWithin } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import type { Entry, StoredLog } from '../../cache/entry';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { TaskState } from '../../cache/task-states';
import { sha256 } from '../../system/hash';
import type { Listener } from '../../system/meter';
import type { Plan } from '../plan/plan';
import type { SecretFetcher } from '../secrets/fetcher';
import { digestOfFound, localKeyOf, storedFilesOf } from './entries';
import type { RunOutputs } from './outputs';
import type { Fingerprint } from './task-result';

/** Why a result is good for fewer checkouts than all. `cause` tells one kind from another, so each is said once. */
export interface Restriction {
  cause: string;
  note: string;
}

interface Uses {
  plan: Plan;
  store: Store;
  secrets: SecretFetcher;
  shared: SharedCaches;
}

/** Copies a result's files into the store. Without an entry, the result lasts only while it is in the workspace. */
export async function capture(
  uses: Uses,
  task: Task,
  fingerprint: Fingerprint,
  outputs: RunOutputs,
  state: TaskState,
  listener: Listener,
): Promise<{ entry?: Entry; restriction?: Restriction }> {
  const { plan, store, secrets, shared } = uses;
  const nameOf = ({ path }: { path: string }) => shownPath(task, path);
  const unstored = (cause: string, why: string) => ({
    restriction: { cause, note: `its outputs were not stored: ${why}` },
  });
  const files = outputs.own.items.filter(({ kind }) => kind === 'file');
  for (const file of files) {
    if (!(await secrets.isIn(file.path))) continue;
    state.holdsSecret = true;
    return unstored('secret', `${nameOf(file)} holds a secret`);
  }
  const [edited] = outputs.edited;
  if (edited)
    return unstored(
      'edited',
      `it wrote over ${nameOf(edited)}, which may hold your own work. If the task can make it from nothing, delete it or run "swage clean ${task.name}" once`,
    );
  const repository = outputs.all.gaps.leftOut.find(
    (target) => path.basename(target) === '.git' && outputs.own.get(path.dirname(target)),
  );
  if (repository)
    return unstored('git', `${nameOf({ path: repository })} is a git repository. Remove it in the task's last command`);

  const hasSecrets = [task, ...plan.inheritedBy(task)].some((each) => each.secrets.length);
  // A worker's cache is the whole team's.
  if (hasSecrets && plan.request.worker) return unstored('secrets', 'it or a dep has secrets');

  const places = isWithin(plan.workspace, task.directory) ? [plan.workspace] : [plan.workspace, task.directory];
  const needles = task.outputs.every(({ isRelocatable }) => isRelocatable) ? [] : spellingsOf(places);
  const { changed, holding } = await store.addFiles(files, listener, needles);
  if (changed) throw new Error(`${nameOf(changed)} changed meanwhile`);
  const bound = outputs.own.items.find(
    (item) =>
      (item.kind === 'link' ? places.some((place) => item.content.includes(place)) : holding.has(item)) &&
      !outputHolding(task, item.path)?.isRelocatable,
  );

  const { key, ingredients } = fingerprint;
  const [leftover] = outputs.leftovers;
  const local = (bound || leftover) && {
    key,
    lineage: leftover && state.lineage,
    checkout: bound && sha256(plan.workspace),
  };
  const entry: Entry = {
    key: local ? localKeyOf(key, plan.workspace) : key,
    task: task.name,
    identity: ingredients.definition.identity,
    createdAt: Date.now(),
    shareable: !local && !hasSecrets,
    outputs: storedFilesOf(outputs.own),
    found: outputs.found.map((item) => digestOfFound(task, item)),
    local,
    log: state.log,
    tookMs: state.tookMs,
    tests: state.tests,
  };
  const unshared = (cause: string, why: string) => ({
    entry,
    restriction: { cause, note: `its result is not shared: ${why}` },
  });
  // All workers have the same path.
  if (bound && !plan.request.worker)
    return unshared(
      'path',
      `${nameOf(bound)} holds this checkout's path. If it works elsewhere all the same, give its output "relocatable: true"`,
    );
  if (leftover)
    return unshared(
      'leftover',
      `${nameOf(leftover)} is from an earlier run. Give its output "resetOnChange: true" to build from nothing each time`,
    );
  return hasSecrets && shared.takesUploads(task.cache.name)
    ? unshared('secrets', 'it or a dep has secrets')
    : { entry };
}

function spellingsOf(places: string[]): string[] {
  const spellings = places.flatMap((place) => [
    place,
    containerPathOf(place),
    place.replaceAll('\\', '/'),
    JSON.stringify(place).slice(1, -1),
    pathToFileURL(place).pathname,
  ]);
  return [...new Set(spellings)];
}

/** Stores what is to be shown again when the task is cached, such as the end of its log. */
export async function captureBlob(store: Store, text: Buffer | undefined): Promise<StoredLog | undefined> {
  if (!text?.length) return undefined;
  const content = sha256(text);
  await store.addBlob(content, (to) => fs.writeFileSync(to, text));
  return { content, size: text.length };
}
