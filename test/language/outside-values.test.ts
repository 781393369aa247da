import fc from 'fast-check';
import { expect, it } from 'vitest';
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
      const said = [
        problems.map(({ message }) => message),
        listingOf(model, {}, outside),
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
