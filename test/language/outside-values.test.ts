import fc from 'fast-check';
import { expect, it } from 'vitest';
import { withoutImage } from '../../daemon/analysis/keys/image-names';
import { TaskEnd } from '../../daemon/engine/runtime/task-end';
import { hoverAt } from '../../daemon/language/hover';
import { listingOf } from '../../daemon/workspace/project/listing';
import { problemsOf } from '../../daemon/workspace/project/validate';
import { analysed } from '../rigs/analysis';
import { engineRig } from '../rigs/engine';

const MARKER = /marker|4711/i;
const VALUES = [
  ...['marker', 'MARKER 1', 'marker/*.x', 'marker/{1..x}', '!marker', '/marker', '../marker', '.git/marker'],
  ...['marker:a:b:c', 'marker:/m', '4711', '4711:4711', '471100', 'marker\\*', 'marker/..', 'marker'.repeat(60)],
];
const REFERENCES = ['${DOT}', '${HOST}', '$OWN', '${own}', '${DOT:-x}', '${NONE:-${HOST}}', '$PASSED', '$LONGER'];

/** Every field that takes text. Those that do not fill references must not begin to show them either. */
function buildFileWith(next: () => string) {
  const shared = () => ({
    description: next(),
    envs: { OWN: '$DOT', LONGER: '${HOST}/x', OTHER: next() },
    src: [next(), `${next()}/*`, `!${next()}`],
    mounts: [next()],
    ports: [next(), `${next()}:80`],
    labels: { a: next() },
    secrets: [{ from: `file:${next()}`, path: next() }],
  });
  const task = () => ({
    ...shared(),
    image: next(),
    shell: next(),
    reports: [next()],
    generates: [next(), { path: next(), export: false }],
    cmds: [next(), { cmd: next(), path: next() }],
  });
  const cluster = () => ({ context: next(), namespace: next(), kubeconfig: next() });
  const login = [{ registry: next(), user: next(), password: { from: `env:${next()}` } }];
  return {
    envs: { PASSED: 'x' },
    tasks: {
      a: task(),
      b: task(),
      both: { deps: ['a', 'b', next()], needs: [next()] },
      image: { ...shared(), build: { context: next(), dockerfile: next(), tags: [next()], digest: next(), login } },
    },
    services: {
      one: { ...shared(), image: next(), cmd: next(), workdir: next(), volumes: [next()], init: { cmds: [next()] } },
      fixed: { image: 'i', ports: [`${4700 + 12}`], healthcheck: { cmd: next() } },
      forward: { ...shared(), ...cluster(), selector: { type: 'pod', name: next() } },
      manifests: { ...cluster(), release: next(), manifests: [next()] },
      chart: { helm: { chart: next(), values: [next()] } },
      remote: { helm: { chart: next(), repo: next(), version: next(), values: { a: next() } } },
    },
    environments: { e: { kubernetes: cluster() } },
  };
}

it('no value from .env or the host is in a diagnostic, a listing or a hover', async () => {
  const [value, references] = [fc.constantFrom(...VALUES), fc.infiniteStream(fc.constantFrom(...REFERENCES))];
  const live = { freshStatusOf: async () => undefined, statusOf: () => undefined, serviceStatusOf: () => undefined };
  const seen = new Set<string>();
  const property = fc.asyncProperty(
    value,
    value,
    fc.constantFrom('', 'p/'),
    references,
    async (dot, host, at, stream) => {
      const { model, outside, dir } = analysed(
        { references: { p: { path: 'p', with: { PASSED: '${DOT}' } } } },
        { 'p/swage.yaml': buildFileWith(() => stream.next().value), [`${at}.env`]: `DOT='${dot}'` },
        { env: { HOST: host } },
      );
      const [, instance] = model.instances;
      const document = { model, models: [model], file: instance.file, instances: [instance], outside, folder: dir };
      const places = [...instance.file.text.matchAll(/\$|\w+"?:/g)].map(({ index }) => index + 1);
      const hovers = await Promise.all(places.map((offset) => hoverAt(document, offset, live)));
      const problems = problemsOf(model, outside);
      for (const { code } of problems) seen.add(code);
      const listing = listingOf(model, {}, outside);
      // Port numbers are data; text shows the written form.
      const services = listing.services.map((each) => ({
        ...each,
        ports: each.ports.map((port) => port.shown ?? port),
      }));
      const said = [
        problems.map(({ message }) => message),
        { ...listing, services },
        hovers.map((each) => each?.markdown),
      ];
      expect(
        JSON.stringify(said, null, 1)
          .replaceAll(dir, '')
          .split('\n')
          .filter((line) => MARKER.test(line)),
      ).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 25, numRuns: 60, endOnFailure: true });
  expect([...seen]).toEqual(
    expect.arrayContaining(['invalid-value', 'missing-file', 'no-match', 'port-clash', 'two-writers', 'missing-dep']),
  );
});

it('nor in why a task would run, or in what its run says, after any history', async () => {
  const copy = { src: ['in', '${DOT}.txt', '${HOST}', '${DOT}.d/*'], generates: ['${DOT}.out'], cmds: ['true'] };
  const step = fc.constantFrom('run', 'run', 'file', 'folder', 'glob', 'output', 'remove', 'value', 'long');
  const reasons = new Set<string>();
  const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 12 }), async (steps) => {
    const rig = engineRig(
      {
        host: { ...copy, envs: { OUT: '${DOT}.out' }, cmds: ['cp in $OUT'] },
        silent: { ...copy, generates: ['${HOST}.none'] },
        reporting: { ...copy, generates: [], reports: ['${DOT}.xml'] },
        filed: { cmds: ['true'], secrets: [{ from: 'file:${DOT}.pem', env: 'S' }] },
        named: { cmds: ['true'], secrets: [{ from: 'env:${DOT}', env: 'S' }] },
        boxed: { ...copy, generates: [], image: '${DOT}' },
      },
      { '.env': 'DOT=marker0' },
    );
    let [dot, count] = ['marker0', 0];
    const options = { env: { HOST: 'marker-host' } };
    const said: unknown[] = [];
    const run = async (...names: string[]) => said.push((await rig.start(names, options).ended).tasks);
    const runTheSound = () => run('host', 'silent', 'reporting', 'boxed');
    await run('filed');
    await run('named');
    await runTheSound();
    for (const name of steps) {
      const files = { file: `${dot}.txt`, folder: 'marker-host/a', glob: `${dot}.d/a`, output: `${dot}.out` };
      if (name === 'run') await runTheSound();
      else if (name === 'remove') for (const file of Object.values(files)) rig.remove(file);
      else if (name === 'long') rig.write('.env', `DOT=${'marker'.repeat(60)}`);
      else if (name === 'value') {
        dot = `marker${++count}`;
        rig.write('.env', `DOT=${dot}`);
      } else rig.write(files[name], `${++count}`);
      const explained = await rig.explain([], options);
      for (const { reason } of explained) reasons.add(reason);
      said.push(explained);
    }
    expect(
      JSON.stringify(said, null, 1)
        .split('\n')
        .filter((line) => /marker/.test(line)),
    ).toEqual([]);
  });
  await fc.assert(property, { seed: 25, numRuns: 12, endOnFailure: true });
  for (const part of ['${DOT}.txt was added', '${HOST}/a', 'a path of ${DOT}.d/*', 'the image ${DOT} changed'])
    expect([...reasons].join('\n')).toContain(part);
});

it('a listing holds the numbers of every port, and the written form beside those from outside', () => {
  const services = { db: { image: 'i', ports: ['${DOT}:80', '81'] } };
  const { model, outside } = analysed({ services }, { '.env': 'DOT=4711' });
  expect(listingOf(model, {}, outside).services[0].ports).toEqual([
    { host: 4711, container: 80, shown: '${DOT}:80' },
    { host: 81, container: 81 },
  ]);
});

it.each([
  ['mounts', '/marker'],
  ['mounts', '/marker/docker.sock'],
  ['src', '../marker'],
])('a refusal of %s with %s names the reference', async (key, value) => {
  const rig = engineRig({ a: { image: 'i', cmds: ['true'], [key]: ['${DOT}'] } }, { '.env': `DOT=${value}` });
  rig.write(`${rig.home}/settings.yaml`, 'allowHostPaths: false');
  const [{ error }] = (await rig.start(['a']).ended).tasks;
  expect(error).toMatch(/"\$\{DOT\}".* is not allowed/);
  expect(error).not.toMatch(MARKER);
});

it.each([
  ['images', 'identify', 'a'],
  ['places', 'open', 'a'],
  ['services', 'find', 'b'],
])('what a runtime says in %s.%s names the image as written', async (part, method, name) => {
  const rig = engineRig(
    { a: { image: 'app:${DOT}', cmds: ['true'] }, b: { needs: ['s'], cmds: ['true'] } },
    { '.env': 'DOT=marker' },
    { root: { services: { s: { image: 'app:${DOT}' } } } },
  );
  const activities: unknown[] = [];
  const { containers } = rig.runtimes;
  const fail = async (...given) => {
    given.at(-1).activity('pulling app:marker');
    activities.push(...[...run.record.tasks, ...run.record.services].map(({ activity }) => activity));
    throw new TaskEnd('scheduling-failed', 'no app:marker at /v2/app/manifests/marker');
  };
  rig.runtimes.containers = async (target) => ({ ...(await containers(target)), [part]: { [method]: fail } });
  const run = rig.start([name]);
  const said = JSON.stringify([await run.ended, activities]);
  expect(said).toContain('pulling app:${DOT}');
  expect(said).toContain('no app:${DOT} at /v2/app/manifests/…');
  expect(said).not.toMatch(MARKER);
});

it.each([
  ['pulling marker.io/app:1 (1% of 3 MB)', 'pulling ${AT}/app:${TAG} (1% of 3 MB)'],
  ['lookup marker.io on 127.0.0.1:53', 'lookup … on 127.0.0.1:53'],
  ['scope=repository%3Amarker.io%2Fapp', 'scope=repository%3A…%2Fapp'],
])('an echo of an image loses only what came from outside: %s', (said, shown) => {
  expect(withoutImage(said, 'marker.io/app:1', '${AT}/app:${TAG}')).toBe(shown);
});

it('clean gives the real paths, and the written form for its message', async () => {
  const a = { envs: { OUT: '${DOT}' }, generates: ['${DOT}'], cmds: ['cp in $OUT'] };
  const rig = engineRig({ a }, { '.env': 'DOT=marker' });
  await rig.run(['a']);
  expect(await rig.clean(['a'])).toEqual({ removed: ['marker'], shown: { marker: '${DOT}' }, notes: [] });
});
