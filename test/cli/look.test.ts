import { expect, it } from 'vitest';
import { project } from '../rigs/project';

const FILES = {
  'swage.yaml': {
    references: { lib: 'lib' },
    environments: { default: { kubernetes: { context: 'nowhere', kubeconfig: 'absent' } } },
    services: { db: { image: 'redis:7' }, unused: { image: 'redis:7' } },
    tasks: {
      test: {
        description: 'Check it all',
        deps: ['lib:build'],
        needs: ['db'],
        labels: { l: 'x' },
        cmds: ['touch ran'],
      },
    },
  },
  'lib/build.yaml': { tasks: { build: { envs: { X: '$NOT_SET' }, cmds: ['true'] } } },
};
const names = (items: { name: string }[]) => items.map(({ name }) => name).sort();

it('lists tasks and services without a kubeconfig or their variables', async () => {
  const p = project(FILES);
  const { tasks, services } = await p.json(['ls']);
  expect([names(tasks), names(services)]).toEqual([
    ['lib:build', 'test'],
    ['db', 'unused'],
  ]);
  expect(names((await p.json(['ls', '-f', 'l=x'])).tasks)).toEqual(['test']);
  expect(await p.swage(['ls'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/test.*Check it all/) });
  expect(p.exists('ran')).toBe(false);
});

it('draws the graph as text, DOT and Mermaid', async () => {
  const p = project(FILES);
  const graph = async (format: string) => (await p.swage(['graph', 'test', '--format', format])).stdout;
  const [text, dot, mermaid] = [await graph('text'), await graph('dot'), await graph('mermaid')];
  for (const drawing of [text, dot, mermaid]) {
    for (const name of ['test', 'lib:build', 'db']) expect(drawing).toContain(name);
    expect(drawing).not.toContain('unused');
  }
  expect(dot).toMatch(/^digraph/);
  expect(dot.match(/->/g)).toHaveLength(2);
  expect(mermaid).toMatch(/^(flowchart|graph) /);
  expect(mermaid.match(/-[-.]-?>/g)).toHaveLength(2);
});

it('goes on at the margin with a chain that is too deep to indent', async () => {
  const tasks = Object.fromEntries(
    Array.from({ length: 50 }, (_, i) => [`t${i}`, { deps: i < 49 ? [`t${i + 1}`] : [] }]),
  );
  const { stdout } = await project({ 'swage.yaml': { tasks } }).swage(['graph', '--no-daemon']);
  expect(stdout).toMatch(/└─ t40 \(see below\)\nt40\n└─ t41\n[\s\S]*t49\n$/);
});

it('fails validate and ls on a schema error, with its place', async () => {
  const p = project({ 'swage.yaml': 'tasks:\n  a:\n    cmds: 3\n' });
  const { diagnostics } = await p.json(['validate']);
  expect(diagnostics).toContainEqual(
    expect.objectContaining({ file: 'swage.yaml', line: 3, column: 11, severity: 'error' }),
  );
  for (const command of ['validate', 'ls']) {
    expect(await p.swage([command])).toMatchObject({ code: 1, output: expect.stringContaining('swage.yaml:3:11: ') });
  }
});

it('passes validate with only warnings', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { bogus: 1, src: ['absent.txt'], cmds: ['true'] } } } });
  const { code, output } = await p.swage(['validate']);
  expect(output).toMatch(/warning: .*bogus/);
  expect(output).toMatch(/warning: .*absent.txt/);
  expect(code).toBe(0);
});

it('lists a file with a cycle, and fails to validate it', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { deps: ['b'] }, b: { deps: ['a'] } } } });
  expect(await p.swage(['ls'])).toMatchObject({ code: 0 });
  expect(await p.swage(['validate'])).toMatchObject({ code: 1, output: expect.stringContaining('b → a → b') });
});

it('writes a first file that runs, and never replaces one', async () => {
  const p = project();
  expect((await p.swage(['init'])).code).toBe(0);
  expect((await p.json(['run', '--all'])).phase).toBe('succeeded');
  p.write('swage.yaml', '# mine\n');
  expect([(await p.swage(['init'])).code, p.read('swage.yaml')]).toEqual([1, '# mine\n']);
});

it('holds the commands that only look to their flags', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { labels: { l: 'a' } }, b: { deps: ['b'] } } } });
  const cases = [
    ['validate -f l=a', 0, '"diagnostics": []'],
    ['validate -f nonsense', 1, 'key=value'],
    ['validate -f l=c', 127, 'nothing matches'],
    ['ls --env typo', 1, 'no environment'],
    ['graph -f l=c', 127, 'no task matches'],
    ['diff --bogus', 2, '"error": "unknown option'],
  ] as const;
  for (const [line, code, text] of cases) {
    const result = await p.swage([...line.split(' '), '--json']);
    expect.soft(result, line).toMatchObject({ code, stdout: expect.stringContaining(text) });
  }
});

it('fails a diff with nothing to compare when a task has that name', async () => {
  const result = await project({ 'swage.yaml': { tasks: { diff: { cmds: ['true'] } } } }).swage(['diff']);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('swage run diff') });
});
