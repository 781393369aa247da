// After each step of a random history, what was published agrees with `explain` and with the run records.
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { hasEnded, isFailure } from '../../../schema/reports';
import { advance, advanceUntil, engineRig, until } from '../../rigs/engine';

const TASKS = [0, 1, 2, 3];
const task = fc.constantFrom(...TASKS);
const shape = fc.record({
  deps: fc.subarray([0, 1, 2]),
  kind: fc.constantFrom('files', 'files', 'check', 'uncached', 'group'),
});
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('run'), task, keepGoing: fc.boolean() }) },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('edit'), task, text: fc.constantFrom('1', '2', 'bad') }) },
  {
    weight: 4,
    arbitrary: fc.record({ kind: fc.constantFrom('delete', 'move', 'clean', 'cancel', 'watch', 'unwatch'), task }),
  },
);

function definitionOf({ deps, kind }, index: number) {
  const base = { deps: deps.filter((dep) => dep < index).map((dep) => `t${dep}`) };
  const check = `! grep -rqs bad src${index}`;
  const wait = 'test ! -e slow || exec sleep 100';
  const make = [`mkdir -p out${index}/deep`, `cat src${index}/*/in > out${index}/deep/made`];
  if (kind === 'group') return base;
  if (kind === 'uncached') return { ...base, cmds: [wait, check] };
  const src = [`src${index}`];
  return kind === 'check'
    ? { ...base, src, cmds: [wait, check] }
    : { ...base, src, generates: [`out${index}`], cmds: [wait, check, ...make] };
}

async function play(shapes, steps, seen: Set<string>): Promise<void> {
  const rig = engineRig(
    Object.fromEntries(shapes.map((each, index) => [`t${index}`, definitionOf(each, index)])),
    Object.fromEntries(TASKS.map((index) => [`src${index}/a/in`, '1'])),
  );
  const { engine } = rig;
  const board = rig.board();
  const folderOf = (index: number) => `src${index}/${fs.readdirSync(rig.at(`src${index}`))[0]}`;

  async function take({ kind, task: index, text, keepGoing }): Promise<void> {
    const name = `t${index}`;
    if (kind === 'run') await rig.start([name], { keepGoing }).ended;
    if (kind === 'edit') rig.write(`${folderOf(index)}/in`, text);
    if (kind === 'delete') rig.remove(`out${index}`);
    if (kind === 'move') fs.renameSync(rig.at(folderOf(index)), rig.at(`${folderOf(index)}x`));
    if (kind === 'clean') await rig.clean([name]);
    if (kind === 'watch')
      engine.start(engine.project(rig.at('swage.yaml')).model(), rig.request('run.start', [name], { watch: true }));
    if (kind === 'unwatch') await engine.cancel({});
    if (kind !== 'cancel' || engine.watches.length) return;
    rig.write('slow', '');
    const run = rig.start([name]);
    await until(() => hasEnded(run.record.phase) || run.record.tasks.some(({ phase }) => phase === 'running'));
    await advanceUntil(run.cancel());
    rig.remove('slow');
  }

  async function compare(): Promise<boolean> {
    const runs = [...engine.runs.all()];
    const explanations = await rig.explain([], { tolerant: true });
    // A watch may have begun a round meanwhile.
    const isOvertaken = () => engine.runs.active.length > 0 || engine.runs.history.ids().length !== runs.length;
    await board.shows((statuses) => {
      for (const { name, ...outlook } of isOvertaken() ? [] : explanations) {
        const status = statuses.get(name);
        const [last] = runs
          .flatMap(({ id, tasks }) => tasks.filter((each) => each.name === name).map((each) => ({ ...each, run: id })))
          .filter(({ phase, blockedBy }) => phase !== 'canceled' || blockedBy)
          .sort((a, b) => b.endedAt - a.endedAt);
        expect(status, name).toMatchObject({ outlook, current: undefined });
        expect([status.last?.run, status.last?.phase], name).toEqual([last?.run, last?.phase]);
        expect(status.state === 'up-to-date', name).toBe(outlook.action === 'skip');
        expect(status.state === 'failed', name).toBe(outlook.willRun && !!last && isFailure(last.phase));
        if (status.tone === 'good') expect(outlook.action === 'skip' || outlook.alwaysRuns, name).toBe(true);
        if (status.state === 'blocked') expect(statuses.get(last.blockedBy).tone, name).not.toBe('good');
        expect(status.isActive, name).toBe(engine.watches.some(({ targets }) => targets.includes(name)));
        seen.add(status.state);
      }
    });
    return !isOvertaken();
  }

  for (const each of steps) {
    await take(each);
    do await until(() => !engine.runs.active.length);
    while (!(await compare()));
    await advance(1000);
  }
  await engine.cancel({});
}

it('publishes what explain and the run records say, after any history', async () => {
  const seen = new Set<string>();
  const histories = [fc.tuple(...TASKS.map(() => shape)), fc.array(step, { minLength: 10, maxLength: 16 })] as const;
  const numRuns = Number(process.env.SWAGE_PROPERTY_RUNS ?? 20);
  await fc.assert(
    fc.asyncProperty(...histories, (shapes, steps) => play(shapes, steps, seen)),
    { seed: 14, numRuns, endOnFailure: true },
  );
  expect([...seen].sort()).toEqual(['blocked', 'failed', 'not-run', 'stale', 'stopped', 'succeeded', 'up-to-date']);
});
