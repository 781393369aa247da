// Each folder of test/stored-formats was written by a release, and every later one must open it whole.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { kubectl } from '../rigs/cluster';
import { phasesOf, project } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const SAMPLES = path.join(import.meta.dirname, '../stored-formats');

describe.each(fs.readdirSync(SAMPLES))('what was stored in format %s', (version) => {
  const sample = (name: string) => path.join(SAMPLES, version, name);
  function sampleProject() {
    const p = project();
    fs.cpSync(sample('project'), p.dir, { recursive: true });
    const outputs = () => [p.read('out/link'), fs.statSync(`${p.dir}/out/file`).mode & 0o100, p.exists('out/empty')];
    p.write('swage.yaml', p.read('sample.yaml'));
    return { p, outputs };
  }

  // The sample's key holds the platform that wrote it.
  it.runIf(`${process.platform} ${process.arch}` === 'linux x64')('is a cache hit', async () => {
    const { p, outputs } = sampleProject();
    fs.cpSync(sample('cache'), path.join(p.home, 'cache'), { recursive: true });
    expect([phasesOf(await p.json(['a'])), ...outputs()]).toEqual([{ a: 'cached' }, 'sample\n', 0o100, true]);
  });

  it('is restored from an archive', async () => {
    const { p, outputs } = sampleProject();
    expect([(await p.swage(['restore', sample('store')])).code, ...outputs()]).toEqual([0, 'sample\n', 0o100, true]);
  });

  describeWith('cluster', 'a release', () => {
    it('is recognised as applied, and pruned by its inventory', async () => {
      const p = project({}, { usesDocker: false });
      fs.cpSync(sample('release'), p.dir, { recursive: true });
      p.write('swage.yaml', p.read('sample.yaml'));
      await kubectl(['create', 'namespace', 'format-sample']);
      onTestFinished(async () => void (await kubectl(['delete', 'namespace', 'format-sample', '--wait=false'])));
      await kubectl(['create', '--validate=false', '-f', '-'], p.read('cluster.json'));
      expect((await p.json(['diff'])).services).toMatchObject([
        { deployed: true, changes: [{ object: 'ConfigMap/gone', action: 'prune' }] },
      ]);
      expect((await p.json(['up'])).services).toMatchObject([{ phase: 'ready', notes: ['pruned ConfigMap/gone'] }]);
    });
  });

  it('shows in the history, with its log', async () => {
    const { p } = sampleProject();
    fs.cpSync(sample('runs'), path.join(addressOf(p.dir, p.env).stateFolder, 'runs'), { recursive: true });
    expect([(await p.json(['runs'])).runs.map(phasesOf), (await p.swage(['logs', 'a'])).stdout]).toEqual([
      [{ a: 'succeeded' }],
      'made\n',
    ]);
  });
});
