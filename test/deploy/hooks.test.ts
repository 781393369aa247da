import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { kubectl, type Namespace, namespace, succeed } from '../rigs/cluster';
import { until } from '../rigs/project';
import { CLAIM, chartProject, config, hook, job, object, podOf } from '../rigs/release-project';
import { describeWith } from '../rigs/suites';

const MIGRATE = job('migrate', 'echo migrating to {{ .Values.v }}; exit {{ .Values.exit }}');
const APP = config('app', {
  v: 'v{{ .Values.v }}',
  is: 'install {{ .Release.IsInstall }}, upgrade {{ .Release.IsUpgrade }}',
});
const secret = (name: string, text: string) => object('Secret', name, { stringData: { key: text } });

/** Records what happens to ConfigMaps and Jobs. What it returns ends that, and gives the events in the server's order. */
async function historyOf(ns: Namespace) {
  const paths = [`/api/v1/namespaces/${ns.name}/configmaps`, `/apis/batch/v1/namespaces/${ns.name}/jobs`];
  const events = [];
  for (const path of paths) {
    const { resourceVersion } = JSON.parse(await kubectl(['get', '--raw', path])).metadata;
    const watch = spawn('kubectl', ['get', '--raw', `${path}?watch=1&resourceVersion=${resourceVersion}`]);
    onTestFinished(() => void watch.kill());
    createInterface(watch.stdout).on('line', (line) => {
      const { type, object } = JSON.parse(line);
      events.push({ type, ...object.metadata, data: object.data });
    });
  }
  return async () => {
    await ns.apply({ apiVersion: 'v1', kind: 'List', items: [config('end'), job('end', 'true')] });
    await until(() => events.filter(({ type, name }) => type === 'ADDED' && name === 'end').length === paths.length);
    return events
      .filter(({ type, name }) => !/^(swage-|kube-root|end$)/.test(name) && (type !== 'MODIFIED' || name === 'app'))
      .sort((a, b) => a.resourceVersion - b.resourceVersion)
      .map(({ type, name, data }) => [type, name, ...(name === 'app' ? Object.values(data) : [])].join(' '));
  };
}

describeWith(['cluster', 'helm'], "a chart's hooks", () => {
  it('are made and deleted in the same order as by Helm, through an install, two upgrades and the removal', async () => {
    const p = chartProject([
      APP,
      hook('pre-install', config('b-install'), { weight: '2' }),
      hook('pre-install', config('z-first'), { weight: '-10' }),
      hook('pre-install, Pre-Upgrade', config('a-spent'), {
        weight: '2',
        policy: 'hook-succeeded, before-hook-creation',
      }),
      hook('pre-install,pre-upgrade', config('no-weight'), { weight: 'heavy' }),
      hook('pre-upgrade', MIGRATE, { weight: '10', policy: 'hook-succeeded,hook-failed' }),
      hook('post-install,post-upgrade', config('after')),
      '{{ if .Release.IsUpgrade }}',
      hook('post-upgrade', config('only-rendered-for-upgrades'), { policy: 'hook-succeeded' }),
      '{{ end }}',
      hook('pre-delete', config('leaving'), { policy: 'hook-succeeded' }),
      hook('post-delete', config('left')),
      hook('test', config('test')),
      hook('pre-rollback,post-rollback', config('rollback')),
    ]);
    const other = namespace({ level: 'baseline' });
    const [ours, theirs] = await Promise.all([historyOf(p.ns), historyOf(other)]);
    const helm = (...args: string[]) =>
      promisify(execFile)('helm', ['-n', other.name, ...args], { cwd: p.dir }).then(
        () => 0,
        () => 1,
      );
    const both = (values: object) => {
      p.write('c/values.yaml', values);
      return Promise.all([p.swage(['up']), helm('upgrade', '--install', 'app', 'c')]);
    };
    const expectNothingDue = async () =>
      expect([await p.changes(), (await p.json(['up'])).services[0].notes]).toEqual([[], ['nothing changed']]);

    expect(await both({ v: 1, exit: 0 })).toMatchObject([{ code: 0 }, 0]);
    await expectNothingDue();
    const stderr = expect.stringMatching(
      /pre-upgrade hook failed: Job\/migrate: .*code 3[\s\S]*migrate\/main: migrating to 2/,
    );
    expect(await both({ v: 2, exit: 3 })).toMatchObject([{ code: 1, stderr }, 1]);
    expect(await both({ v: 3, exit: 0 })).toMatchObject([{ code: 0 }, 0]);
    await expectNothingDue();
    await Promise.all([succeed(p, 'down'), helm('uninstall', 'app')]);
    // Helm leaves the other hooks' objects too.
    expect(await p.names('configmaps,jobs')).toEqual(['left']);

    const [history, expected] = await Promise.all([ours(), theirs()]);
    expect(expected).toContain('MODIFIED app install false, upgrade true v3');
    expect(history.slice(0, expected.length)).toEqual(expected);
  });

  it('are those of an install until one has passed, and run again only for a change', async () => {
    const pod = object('Pod', '', { spec: { ...podOf('sleep 1; exit {{ .Values.exit }}'), restartPolicy: 'Never' } });
    const p = chartProject([
      config('app'),
      hook('post-install', { ...pod, metadata: { generateName: 'seed-' } }, { policy: 'hook-succeeded,hook-failed' }),
      '{{ if .Release.IsInstall }}',
      hook('pre-install', secret('password', '{{ randAlphaNum 9 }}')),
      '{{ else }}',
      hook('pre-upgrade', secret('token', 'hunter{{ .Values.v }}'), { policy: 'hook-succeeded' }),
      '{{ end }}',
      hook('pre-install,pre-upgrade', CLAIM, { weight: '1', policy: 'before-hook-creation,hook-succeeded' }),
    ]);
    const notes = async () => (await p.json(['up'])).services[0].notes;
    const uids = async () => (await p.ns.get('secrets,pvc')).map(({ metadata }) => metadata.uid);
    p.write('c/values.yaml', { v: 1, exit: 1 });
    expect((await p.swage(['up'])).stderr).toMatch(/post-install hook failed: Pod\/seed-/);
    p.write('c/values.yaml', { v: 1, exit: 0 });
    expect((await notes()).at(-1)).toMatch(/ran the post-install hook Pod\/seed-/);
    const before = await uids();
    expect([await notes(), (await p.json(['ps'])).workloads]).toMatchObject([['nothing changed'], [{ ready: true }]]);

    p.write('c/values.yaml', { v: 2, exit: 0 });
    expect(await p.changes()).toEqual(['create Secret/token']);
    expect(await notes()).toEqual([
      'ran the pre-upgrade hook Secret/token',
      'ran the pre-upgrade hook PersistentVolumeClaim/data',
    ]);
    expect([await notes(), await uids()]).toEqual([['nothing changed'], before]);
    expect(JSON.stringify(await p.ns.get('configmaps'))).toContain(String.raw`\"hooks\":\"secret\"`);
    await succeed(p, 'down');
    expect([await p.ns.get('secrets'), await p.names('pvc')]).toEqual([[], ['data']]);
  });

  it.each([
    ['', /^its hook Job\/migrate: /],
    ['hook-failed', /^its install has not finished/],
  ])('leave a release failed, with their log, when one ends its install (policy "%s")', async (policy, text) => {
    const p = chartProject([APP, hook('pre-install', MIGRATE, { policy })]);
    p.write('c/values.yaml', { v: 1, exit: 3 });
    expect((await p.swage(['up'])).code).toBe(1);
    await succeed(p, 'daemon', 'stop');
    expect((await p.json(['ps'])).services).toMatchObject([{ state: 'failed', text: expect.stringMatching(text) }]);
    expect((await p.swage(['ps'])).stdout).not.toContain('Deployed');
    expect((await p.swage(['logs', 'app'])).stdout).toBe('migrate/main: migrating to 1\n');
  });

  it('keep a release whose delete hook fails, even when the chart is gone, unless they are left out', async () => {
    const p = chartProject([
      APP,
      hook('pre-delete', job('backup', 'echo no space; exit 1'), { policy: 'hook-failed' }),
    ]);
    await succeed(p, 'up');
    p.remove('c');
    p.define({});
    const stderr = expect.stringMatching(/pre-delete hook failed: Job\/backup[\s\S]*no space[\s\S]*--no-hooks/);
    expect([await p.swage(['down']), await p.names('configmaps,jobs')]).toMatchObject([{ code: 1, stderr }, ['app']]);
    await succeed(p, 'down', '--no-hooks');
    expect(await p.names()).toEqual([]);
  });

  it('are checked with the rest, before any of them runs', async () => {
    const p = chartProject([hook('pre-install', config('first')), hook('post-install', config('theirs')), APP]);
    await p.ns.apply(config('theirs'));
    expect((await p.swage(['up'])).stderr).toMatch(/ConfigMap\/theirs: it exists and is not part of this release/);
    expect(await p.names()).toEqual(['theirs']);
  });
});
