import fs from 'node:fs';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { engineRig } from '../../rigs/engine';

const SOURCES = ['a/x', 'a/y', 'b/x'];
const OUTPUTS = ['gen', 'gen/x', 'gen/stray', 'joined', 'final'];

// Few contents, so that earlier states come back often.
const edit = fc.record({
  file: fc.constantFrom(...SOURCES, ...SOURCES, ...OUTPUTS),
  content: fc.constantFrom('1', '2', undefined),
});
const step = fc.record({ edits: fc.array(edit, { maxLength: 3 }), target: fc.constantFrom('a', 'b', 'c', 'c') });

it('gives the outputs of a build from nothing after any edits, deletions, reverts and runs', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 12, maxLength: 12 }), async (steps) => {
    const tasks = {
      a: { src: ['a'], generates: ['gen'], cmds: ['rm -rf gen; cp -R a gen'] },
      b: { deps: ['a'], src: ['b'], generates: ['joined'], cmds: ['cat gen/* b/* > joined'] },
      c: { deps: ['b'], src: ['joined'], generates: ['final'], cmds: ['cat joined joined > final'] },
    };
    const p = engineRig(tasks, { 'a/base': 'a', 'b/base': 'b' });
    const contents = (folder: string) =>
      fs
        .readdirSync(p.at(folder))
        .sort()
        .map((name) => [name, p.read(`${folder}/${name}`)]);
    for (const { edits, target } of steps) {
      for (const { file, content } of edits) {
        if (content && file !== 'gen') p.write(file, content);
        else p.remove(file);
      }
      await p.run([target]);
      const joined = [...contents('a'), ...contents('b')].map(([, text]) => text).join('');
      expect(contents('gen')).toEqual(contents('a'));
      if (target !== 'a') expect(p.read('joined')).toBe(joined);
      if (target === 'c') expect(p.read('final')).toBe(joined + joined);
    }
  });
  await fc.assert(property, { seed: 7, numRuns: 10, endOnFailure: true });
});
