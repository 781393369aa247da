// Each release's own build stores something, and this checkout's has to carry on with it.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { administrator, clusterProject, succeed } from '../rigs/cluster';
import { leftovers } from '../rigs/docker';
import { writeFiles } from '../rigs/files';
import { project, tempFolder } from '../rigs/project';
import { CLAIM, chartProject, hook, job } from '../rigs/release-project';
import { RELEASES } from '../rigs/releases';
import { describeWith } from '../rigs/suites';

type Project = ReturnType<typeof project>;

const ROOT = path.join(import.meta.dirname, '../..');
const TASKS = {
  a: {
    src: ['in'],
    generates: ['out'],
    envs: { MODE: 'fast' },
    cmds: ['mkdir -p out/empty; cp in out/file; chmod +x out/file; ln -s file out/link; echo made'],
  },
  b: { deps: ['a'], src: ['*.txt', '!skipped.txt'], cmds: ['echo checked'] },
};
const SOURCES = { in: 'sample\n', 'read.txt': '', 'skipped.txt': '' };
const LIST = ['cache', 'ls'];
const OUTPUTS = ['sample\n', 0o100, true];

const checkout = (root = {}) => project({ 'swage.yaml': { ...root, tasks: TASKS }, ...SOURCES });
const outputsOf = (p: Project) => [
  p.read('out/link'),
  fs.statSync(`${p.dir}/out/file`).mode & 0o100,
  p.exists('out/empty'),
];
const config = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { key: 'value' } });

const keysOf = ({ entries }) => entries.map(({ task, key }) => `${task} ${key}`).sort();

/** `listed` is the release's list of its cache, after it has run `name` and its deps. */
async function expectHits(p: Project, name: string, listed): Promise<void> {
  expect((await p.json([name])).tasks).toMatchObject(listed.entries.map(() => ({ phase: 'cached' })));
  expect(keysOf(await p.json(LIST))).toEqual(keysOf(listed));
}

for (const [version, commit] of Object.entries(RELEASES)) {
  describeWith('history', `what ${version} left`, () => {
    let source: string;
    beforeAll(() => {
      source = path.join(fs.mkdtempSync(path.join(os.tmpdir(), 'swage-release-')), 'source');
      fs.mkdirSync(source);
      execFileSync('git', ['archive', '--output', path.join(source, 'source.tar'), commit], { cwd: ROOT });
      execFileSync('tar', ['-xf', 'source.tar'], { cwd: source });
      fs.symlinkSync(path.join(ROOT, 'node_modules'), path.join(source, 'node_modules'));
      // A library that we have dropped since is empty. None of them has a part in what is stored.
      const { devDependencies } = JSON.parse(fs.readFileSync(path.join(source, 'package.json'), 'utf8'));
      for (const name of Object.keys(devDependencies).filter(
        (each) => !fs.existsSync(path.join(ROOT, 'node_modules', each)),
      ))
        writeFiles(path.join(source, '../node_modules', name), {
          'index.js': 'module.exports = {};',
          'package.json': JSON.stringify({ name }),
        });
      execFileSync(process.execPath, ['esbuild.mjs'], { cwd: source });
    });
    afterAll(() => fs.rmSync(path.dirname(source), { recursive: true, force: true }));

    /** Runs commands with the release, and gives their documents. Its daemon must not answer later ones. */
    async function released(p: Project, ...commands: string[][]) {
      // The runtime folder holds compiled code that all tests share.
      const options = { cli: path.join(source, 'dist/swage.js'), env: { SWAGE_RUNTIME_DIR: tempFolder() } };
      const results = [];
      for (const args of [...commands.map((each) => [...each, '--json']), ['daemon', 'stop']])
        results.push(await p.swage(args, options));
      expect(results).toMatchObject(results.map(() => ({ code: 0 })));
      return results.slice(0, -1).map(({ stdout }) => JSON.parse(stdout));
    }

    it('in its home gives the history, logs, the reason for a rerun and cached results', async () => {
      const p = checkout();
      const [earlier, listed] = await released(p, ['b'], LIST);
      expect((await p.json(['runs'])).runs).toMatchObject([{ id: earlier.id, tasks: earlier.tasks }]);
      expect((await p.swage(['logs', 'a'])).stdout).toBe('made\n');
      p.write('in', 'edited');
      expect((await p.swage(['explain', 'a'])).stdout).toContain('in changed');
      p.write('in', SOURCES.in);
      await expectHits(p, 'b', listed);
      p.remove('out');
      await expectHits(p, 'b', listed);
      expect(outputsOf(p)).toEqual(OUTPUTS);
    });

    it('in an archive is restored', async () => {
      const [folder, p] = [tempFolder(), checkout()];
      const [, listed] = await released(checkout(), ['b'], LIST, ['store', folder]);
      expect([(await p.json(['restore', folder])).tasks, outputsOf(p)]).toEqual([['a', 'b'], OUTPUTS]);
      await expectHits(p, 'b', listed);
    });

    it('in a shared folder is a hit on another machine', async () => {
      const root = { caches: { default: { backend: { type: 'local', path: tempFolder() } } } };
      const [, listed] = await released(checkout(root), ['b'], LIST);
      const p = checkout(root);
      await expectHits(p, 'b', listed);
      expect(outputsOf(p)).toEqual(OUTPUTS);
    });

    describeWith('docker', 'on Docker', () => {
      it('is a service that is adopted, and a result that is a hit', async () => {
        const image = 'busybox';
        const web = { image, shell: 'sh', cmd: 'echo hi >index.html; trap exit TERM; httpd -f & wait' };
        const tasks = { a: { ...TASKS.a, image }, ask: { image, needs: ['web'], cmds: ['wget -qO- web'] } };
        const p = project({ 'swage.yaml': { services: { web }, tasks }, ...SOURCES });
        const [, listed] = await released(p, ['a'], LIST, ['up']);
        const standing = await leftovers(p.dir);
        expect(standing).not.toEqual([]);
        await expectHits(p, 'a', listed);
        await succeed(p, 'up');
        expect([await succeed(p, 'ask'), await leftovers(p.dir)]).toEqual([['hi'], standing]);
        await succeed(p, 'down');
        expect(await leftovers(p.dir)).toEqual([]);
      });
    });

    describeWith(['cluster', 'helm'], 'of a chart', () => {
      it('has hooks that do not run again, and whose data outlasts an upgrade', async () => {
        const p = chartProject([
          { ...config('app'), data: { v: 'v{{ .Values.v }}' } },
          hook('pre-install', config('once')),
          hook('pre-install,pre-upgrade', CLAIM),
          hook('pre-install,pre-upgrade', job('migrate', 'true')),
        ]);
        const uids = async (kinds: string) =>
          (await p.ns.get(kinds)).map(({ metadata }) => `${metadata.name} ${metadata.uid}`);
        const notes = async () => (await p.json(['up'])).services[0].notes;
        await released(p, ['up']);
        const before = await uids('configmaps,pvc');
        expect([await p.changes(), await notes()]).toEqual([[], ['nothing changed']]);
        p.write('c/values.yaml', { v: 2 });
        expect(await notes()).toEqual([
          'ran the pre-upgrade hook PersistentVolumeClaim/data',
          'ran the pre-upgrade hook Job/migrate',
          'updated ConfigMap/app',
        ]);
        expect(await uids('configmaps,pvc')).toEqual(before);
        await succeed(p, 'down');
        expect(await p.names('configmaps,jobs,pvc')).toEqual(['data']);
      });
    });

    describeWith('cluster', 'on the cluster', () => {
      it("is a service in `default` and its claim's data, though the context names a namespace", async () => {
        const cmd = 'echo start >>/data/log; trap exit TERM; sleep 300 & wait';
        const db = {
          image: 'busybox',
          shell: 'sh',
          cmd,
          volumes: ['data:/data'],
          healthcheck: { cmd: 'ls /data/log' },
        };
        const p = clusterProject({ 'swage.yaml': { services: { db } } }, { environment: { namespace: undefined } });
        p.ns.writeKubeconfig({ user: administrator(), namespace: p.ns.name });
        const log = async () => (await p.swage(['shell', 'db', '--', 'cat', '/data/log'])).stdout;
        await released(p, ['up']);
        await succeed(p, 'up');
        expect(await log()).toBe('start\n');
        await succeed(p, 'down');
        await succeed(p, 'daemon', 'stop');
        await succeed(p, 'up');
        expect([await log(), await p.ns.get('deployments,pvc')]).toEqual(['start\nstart\n', []]);
        await succeed(p, 'down', '--volumes');
      });

      it('is a release that shows no diff, and is pruned by its inventory', async () => {
        const p = clusterProject({
          'swage.yaml': { services: { app: { manifests: ['k8s'] } } },
          'k8s/kept.yaml': config('kept'),
          'k8s/gone.yaml': config('gone'),
        });
        fs.copyFileSync(process.env.KUBECONFIG, p.ns.kubeconfig);
        const names = async () => (await p.ns.get('configmaps')).map(({ metadata }) => metadata.name);
        await released(p, ['up']);
        expect((await p.json(['diff'])).services).toMatchObject([{ deployed: true, changes: [] }]);
        p.remove('k8s/gone.yaml');
        expect((await p.json(['up'])).services).toMatchObject([{ phase: 'ready', notes: ['pruned ConfigMap/gone'] }]);
        expect((await names()).filter((name) => /^(kept|gone)$/.test(name))).toEqual(['kept']);
        await succeed(p, 'down');
        expect(await names()).toEqual(['kube-root-ca.crt']);
      });
    });
  });
}
