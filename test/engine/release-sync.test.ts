// A release's containers start from an image, so what is deleted on the host has to be deleted in each of them.

import fs from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { expect, it } from 'vitest';
import { advance, engineRig, until } from '../rigs/engine';
import { ScriptedCopy } from '../rigs/scripted-copy';
import { scriptedRuntimes } from '../rigs/scripted-runtimes';

const TASKS = { image: { build: { context: 'app', tags: 'site:dev' } } };
const FILES = { 'app/Dockerfile': 'FROM scratch', 'app/site/a': '1', 'app/site/b': '1', 'k8s/web.yaml': '' };

const rootWith = (rule = {}) => ({
  environments: { default: { kubernetes: { context: 'scripted' } } },
  services: {
    app: { manifests: ['k8s'], deps: ['image'], sync: [{ path: 'app/site', to: '/site', container: 'main', ...rule }] },
  },
});

/** The image has the context's files at its root. `onDeploy` is called before a pod is ready. */
function watchingRelease(onDeploy: (pod: ScriptedCopy) => void = () => {}) {
  const scripted = scriptedRuntimes();
  const { runtimes, events } = scripted;
  let image = new Map<string, string>();
  let pod: ScriptedCopy;
  const builder = {
    holds: async () => true,
    async build({ files }) {
      events.push('build');
      const sent = [...files].filter(([name, { kind }]) => kind === 'file' && name.startsWith('site/'));
      image = new Map(sent.map(([name, { path }]) => [`/${name}`, fs.readFileSync(path, 'utf8')]));
      return { id: 'sha256:1', tags: ['site:dev'], digests: {}, bases: {} };
    },
  };
  async function find() {
    const running = new AbortController();
    return {
      found: { isUp: false, isEqual: false, owesInit: false },
      async create() {
        pod = new ScriptedCopy('app', events);
        for (const [target, text] of image) pod.texts.set(target, text);
        onDeploy(pod);
      },
      untilReady: async () => ({ copies: pod.asCopies(running.signal) }),
      markInitialised: async () => {},
      detach: () => running.abort(),
      remove: async () => running.abort(),
    };
  }
  const { containers } = runtimes;
  runtimes.containers = async (target) => {
    const { kind } = target.environment;
    return { ...(await containers(target)), kind, builder, deployer: { find } };
  };
  const p = engineRig(TASKS, FILES, { root: rootWith(), scripted });
  const watch = () => p.start(['app'], { up: true, watch: true });
  const holds = async (texts: object) => {
    const held = () => Object.fromEntries(pod?.texts ?? []);
    await until(() => advance(100).then(() => isDeepStrictEqual(held(), texts))).catch(() => {});
    expect(held()).toEqual(texts);
  };
  return { ...p, watch, holds };
}

it('deletes a file that went between the build and the first look at the files', async () => {
  // The watcher's event comes only when the release is being synced, so the edit leads to no new image.
  const p = watchingRelease(() => fs.rmSync(p.at('app/site/b')));
  p.watch();
  await p.holds({ '/site/a': '1' });
  expect(p.trace(/build/)).toBe('build');
});

it('deletes a file that went while the first transfer was being made', async () => {
  const p = watchingRelease((pod) => {
    pod.beforeTransfer = () => fs.rmSync(p.at('app/site/b'), { force: true });
  });
  p.watch();
  await p.holds({ '/site/a': '1' });
  expect(p.trace(/build/)).toBe('build');
});

it("deletes it in a new pod also after the rule was edited, and leaves the image's excluded files", async () => {
  const p = watchingRelease();
  p.write('app/site/c.psd', '1');
  p.watch();
  await until(() => p.trace(/sync/));
  p.remove('app/site/b');
  await p.holds({ '/site/a': '1', '/site/c.psd': '1' });
  p.events.length = 0;
  p.define(TASKS, rootWith({ exclude: ['*.psd'] }));
  await until(() => advance(100).then(() => p.trace(/sync/)));
  await p.holds({ '/site/a': '1', '/site/c.psd': '1' });
  expect(p.trace(/build/)).toBe('');
});
