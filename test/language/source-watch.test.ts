import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { SourceWatch } from '../../daemon/language/source-watch';
import { until } from '../rigs/engine';
import { tempFolder, writeFiles } from '../rigs/files';

it.runIf(process.platform === 'linux')('typing a path starts no watch anew, and the path is seen to come', async () => {
  const dir = tempFolder();
  writeFiles(dir, { 'a/in': '', 'b/in': '' });
  const [watch, onChange] = [vi.spyOn(fs, 'watch'), vi.fn()];
  onTestFinished(() => watch.mockRestore());
  const sources = new SourceWatch(onChange);
  const follow = (...names: string[]) =>
    sources.follow({ paths: new Set(names.map((name) => path.join(dir, name))), listed: new Set() }, [dir]);
  follow('a/in', 'b/in');
  watch.mockClear();
  onChange.mockClear();

  for (const typed of ['a', 'a/i', 'a/in', 'a/inner']) follow('a/in', 'b/in', typed);
  expect([watch.mock.calls, onChange.mock.calls]).toEqual([[], []]);
  writeFiles(dir, { 'a/inner': '' });
  await until(() => onChange.mock.calls.length);
});
