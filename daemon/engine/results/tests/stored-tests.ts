// A task's tests are kept twice: beside the log of the run that executed it, and as a blob of its result.
import path from 'node:path';
import { EXIT_NOT_FOUND, UserError } from '../../../../schema/errors';
import type { TaskRecord } from '../../../../schema/reports';
import { countTests, type TestResults } from '../../../../schema/tests';
import type { StoredTests } from '../../../cache/entry';
import type { Store } from '../../../cache/store';
import type { Runs } from '../../../runs/runs';
import { readJson, writeAtomically } from '../../../system/files';
import { captureBlob } from '../capture';

const fileBesideLog = (runs: Runs, log: string) => path.join(runs.folder, `${log}.tests.json`);

export function keepWithRun(runs: Runs, log: string, results: TestResults): TaskRecord['tests'] {
  writeAtomically(fileBesideLog(runs, log), JSON.stringify(results));
  return { id: log, ...countTests(results.tests) };
}

export async function keepWithResult(store: Store, results: TestResults | undefined): Promise<StoredTests | undefined> {
  const blob = results && (await captureBlob(store, Buffer.from(JSON.stringify(results))));
  return blob && { ...blob, counts: countTests(results.tests) };
}

export function recordOfCached({ content, counts }: StoredTests): TaskRecord['tests'] {
  return { id: `cache/${content}`, ...counts };
}

export function loadTests({ runs, store }: { runs: Runs; store: Store }, id: string): TestResults {
  const hash = /^cache\/([0-9a-f]{64})$/.exec(id)?.[1];
  const file = hash ? store.blobFile(hash) : /^\w+\/\d+t?$/.test(id) && fileBesideLog(runs, id);
  const results = file ? readJson<TestResults>(file) : undefined;
  if (!Array.isArray(results?.tests))
    throw new UserError('its tests are no longer stored. Run it again', { exitCode: EXIT_NOT_FOUND });
  return results;
}
