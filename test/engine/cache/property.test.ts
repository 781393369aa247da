// Random graphs and histories, checked against a model of what each task writes.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { NOT_NEEDED } from '../../../daemon/engine/results/deferral';
import { engineRig, filesIn } from '../../rigs/engine';

/** Shared, nested, and among the sources. */
const FOLDERS = ['out', 'out/sub', 'lib', 'src'];
const TASKS = [0, 1, 2];
const SOURCES = [...TASKS.map((index) => `in${index}`), 'src/main'];

const shape = fc.record({
  folder: fc.constantFrom(...FOLDERS),
  deps: fc.subarray([0, 1]),
  readsSrc: fc.boolean(),
  isIncremental: fc.boolean(),
  resets: fc.constantFrom(false, false, true),
});
const checkout = fc.constantFrom(0, 0, 1);
const task = fc.constantFrom(...TASKS);
// Few contents, so that earlier states come back often.
const edit = fc.record({ file: fc.constantFrom(...SOURCES), text: fc.constantFrom('1', '2') });
const outputFile = fc.tuple(task, fc.constantFrom('made', 'stray'));
const run = fc.record({
  kind: fc.constant('run'),
  checkout,
  task,
  meanwhile: fc.oneof(edit, fc.constant(undefined), fc.constant(undefined)),
});
const step = fc.oneof(
  { weight: 6, arbitrary: run },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('edit'), checkout, edit }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom('write', 'delete'), checkout, outputFile }) },
  fc.record({ kind: fc.constantFrom('clean', 'rename'), checkout, task }),
);

async function play(shapes, steps, image: string | undefined, counts: Record<string, number>): Promise<void> {
  const names = TASKS.map((index) => `t${index}`);
  const depsOf = (index: number): number[] => shapes[index].deps.filter((dep) => dep < index);
  const reach = (index: number): number[] => [...new Set([...depsOf(index).flatMap(reach), index])];
  const fileOf = (index: number, kind = 'made') => `${shapes[index].folder}/${kind}${index}`;
  const inputsOf = (index: number) => [
    `in${index}`,
    ...(shapes[index].readsSrc ? ['src/main'] : []),
    ...depsOf(index).map((dep) => fileOf(dep)),
  ];
  const definitions = () =>
    Object.fromEntries(
      shapes.map(({ folder, readsSrc, isIncremental, resets, isLazy }, index) => {
        const [read, file] = [`cat ${inputsOf(index).join(' ')}`, fileOf(index)];
        const write = isIncremental ? `${read} | cmp -s - ${file} || ${read} > ${file}` : `${read} > ${file}`;
        // Emptying a folder that a dep writes to as well would take away what the task reads.
        const isAlone = shapes.filter((other) => other.folder.split('/')[0] === folder.split('/')[0]).length === 1;
        return [
          names[index],
          {
            image,
            src: [`in${index}`, ...(readsSrc ? [folder === 'src' ? 'src/main' : 'src'] : [])],
            deps: depsOf(index).map((dep) => names[dep]),
            generates: [{ path: folder, resetOnChange: resets && isAlone, lazy: isLazy }],
            cmds: [`mkdir -p ${folder}; ${write}`, 'hold task'],
          },
        ];
      }),
    );
  const sources = () => Object.fromEntries(SOURCES.map((file) => [file, '1']));
  const first = engineRig(definitions(), sources());
  const checkouts = [first, engineRig(definitions(), sources(), { home: first.home })].map((p) => ({
    p,
    sources: sources(),
    written: new Map<string, string>(),
  }));
  first.write(path.join(first.home, 'settings.yaml'), { shareFromFiles: 1 });
  const isMainSource = shapes.some(({ readsSrc }) => readsSrc);
  let serial = 0;

  for (const step of steps) {
    const { p, sources, written } = checkouts[step.checkout];
    const applyEdit = ({ file, text }) => {
      sources[file] = text;
      p.write(file, text);
    };
    async function runTarget(meanwhile?: () => void) {
      const started = p.start([names[step.task]], { concurrency: 1 });
      let pending = meanwhile;
      while (started.record.phase === 'running') {
        const puppet = p.puppets.get('task')?.shift();
        if (puppet) {
          pending?.();
          pending = undefined;
          puppet.exit();
        }
        await new Promise(setImmediate);
      }
      expect(started.record.phase, JSON.stringify(started.record)).toBe('succeeded');
      return started.record.tasks;
    }

    if (step.kind === 'edit') applyEdit(step.edit);
    else if (step.kind === 'write' || step.kind === 'delete') {
      const file = fileOf(...step.outputFile);
      const text = `by hand ${serial++}`;
      // What the user replaces or deletes themselves is theirs to lose.
      if (p.exists(file)) written.delete(p.read(file));
      if (step.kind === 'delete') p.remove(file);
      else p.write(file, text);
      if (step.kind === 'write') written.set(text, file);
    } else if (step.kind === 'clean') await p.clean([names[step.task]]);
    else if (step.kind === 'rename') {
      names[step.task] += 'x';
      for (const each of checkouts) each.p.define(definitions());
    } else {
      if (step.meanwhile) await runTarget(() => applyEdit(step.meanwhile));
      const tasks = await runTarget();
      const expected = (index: number): string =>
        sources[`in${index}`] +
        (shapes[index].readsSrc ? sources['src/main'] : '') +
        depsOf(index).map(expected).join('');
      const inPlace = reach(step.task).filter(
        (index) => tasks.find(({ name }) => name === names[index]).reason !== NOT_NEEDED,
      );
      counts.deferrals += tasks.length - inPlace.length;
      for (const index of inPlace) expect(p.read(fileOf(index)), JSON.stringify(tasks)).toBe(expected(index));
      counts.hits += tasks.filter(({ phase }) => phase === 'cached').length;
      counts.restores += tasks.filter(({ reason }) => reason.startsWith('restored')).length;
      // Tasks in no set order may each change what the other could read, once.
      for (let again = 0; again < reach(step.task).length; again++) await runTarget();
      expect((await runTarget()).filter(({ reason }) => reason !== 'up to date' && reason !== NOT_NEEDED)).toEqual([]);
    }

    if (!isMainSource && !p.exists('src/main')) p.write('src/main', sources['src/main']);
    expect(Object.fromEntries(SOURCES.map((file) => [file, p.read(file)]))).toEqual(sources);
    const kept = [...filesIn(p.dir), ...filesIn(path.join(p.home, 'trash'))].map((file) =>
      fs.readFileSync(file, 'utf8'),
    );
    expect(kept).toEqual(expect.arrayContaining([...written.keys()]));
  }
  for (const { p } of checkouts) counts.shared += p.sharing.counts.shared;
}

it.each([
  ['on the host', undefined],
  ['in containers that share trees', 'sharing'],
])("never loses the user's bytes, changes a source or gives a result that a run would not, %s", async (_, image) => {
  const counts = { hits: 0, restores: 0, deferrals: 0, shared: 0 };
  // A folder that its reader writes to as well is not shared.
  const last = shape.map((each) => ({ ...each, folder: 'dist', deps: [0, 1] }));
  const shapes = image ? fc.tuple(shape, shape, last) : fc.array(shape, { minLength: 3, maxLength: 3 });
  const steps = fc.array(step, { minLength: 16, maxLength: 16 });
  const numRuns = Number(process.env.SWAGE_PROPERTY_RUNS ?? 25);
  await fc.assert(
    fc.asyncProperty(shapes, steps, (...given) => play(...given, image, counts)),
    { seed: 7, numRuns, endOnFailure: true },
  );
  expect(counts.hits).toBeGreaterThan(3 * numRuns);
  expect(counts.restores).toBeGreaterThan(numRuns / 2);
  if (image) expect(counts.shared).toBeGreaterThan(numRuns / 2);
});

it('holds to that with lazy outputs', async () => {
  const counts = { hits: 0, restores: 0, deferrals: 0 };
  // An output that is shared or read as a source is never left alone, so most get a folder of their own.
  const lazy = (index: number) =>
    fc.tuple(shape, fc.constantFrom(true, true, true, false)).map(([each, isOwn]) => ({
      ...each,
      isLazy: true,
      ...(isOwn && { folder: `own${index}`, deps: [index - 1].filter((dep) => dep >= 0) }),
    }));
  const steps = fc.array(step, { minLength: 16, maxLength: 16 });
  const numRuns = Number(process.env.SWAGE_PROPERTY_RUNS ?? 12);
  await fc.assert(
    fc.asyncProperty(fc.tuple(...TASKS.map(lazy)), steps, (...given) => play(...given, undefined, counts)),
    { seed: 7, numRuns, endOnFailure: true },
  );
  expect(counts.deferrals).toBeGreaterThan(numRuns);
});
