import path from 'node:path';
import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const TSC = `${path.join(import.meta.dirname, '../../node_modules/.bin/tsc')} --noEmit --ignoreConfig --skipLibCheck --lib es5`;
const [WRONG, RIGHT] = ['const x: number = "";\n', 'const x: number = 1;\n'];
const sumTest = (sum: number) => `import assert from 'node:assert';
import { describe, it } from 'node:test';

describe('sum', () => {
  it('adds', () => {});
  it('carries', () => {
    assert.equal(9 + 1, ${sum});
  });
  it.skip('overflows');
});
`;
const entry = (label: string, task: string, matcher: string, more = {}) => ({
  label,
  type: 'swage',
  task,
  problemMatcher: [matcher],
  ...more,
});

async function showsTests(p, vs) {
  const row = (label: string, state: string) =>
    vs.page.locator(`.test-explorer .monaco-list-row[aria-label^="${label} (${state})"]`).first();
  await p.swage(['test']);
  await vs.openView('Testing');
  await row('test', 'Failed').waitFor();
  // The tree may be drawn anew, and closed again, while the results arrive.
  const closed = vs.page.locator('.test-explorer .monaco-tl-twistie.collapsed').first();
  await until(async () => {
    if (await closed.isVisible()) await closed.click({ timeout: 2000 }).catch(() => {});
    return row('carries', 'Failed').isVisible();
  }, 'the failed test');
  await row('carries', 'Failed').click();
  await vs.status('Ln 7').waitFor();
  await vs.page.locator('.test-output-peek', { hasText: '10 == 11' }).first().waitFor();
  await vs.shootThemes('tests');

  p.write('sum.mjs', sumTest(10));
  await vs.runCommand('Test: Run All Tests');
  await row('test', 'Passed').waitFor();
  expect((await p.json(['runs'])).runs[0].tasks[0].tests).toMatchObject({ passed: 2, failed: 0, skipped: 1 });
  p.write('sum.mjs', sumTest(12));
  await vs.page.locator('.test-explorer .computed-state.retired').first().waitFor();
  await vs.runCommand('View: Close All Editors');
}

async function matchesProblems(p, vs) {
  const start = async (label: string, printed: string | RegExp) => {
    await vs.runCommand('Tasks: Run Task');
    await vs.pick(label);
    await vs.waitForTerminal(printed);
  };
  const problemsIn = async (...files: string[]) => {
    const groups = vs.page.locator('.markers-panel .monaco-list-row[aria-level="1"]');
    let shown = '';
    await until(
      async () => {
        await vs.problems();
        const labels = await groups.evaluateAll((rows) => rows.map((each) => each.ariaLabel).sort());
        shown = labels.map((label) => label.replace(/.* in file (\S+) of folder (?:.*\/)?(\S+)$/, '$2/$1')).join();
        return shown === files.join();
      },
      () => `problems in ${files}, not ${shown}`,
    );
  };
  const rounds = async () => (await p.json(['runs'])).runs.length;

  await p.swage(['lint']);
  await start('Lint', 'Unused');
  await problemsIn('(auth)/a.ts');
  expect((await p.json(['runs'])).runs[0].tasks[0].phase).toBe('cached');
  await start('Compile', '1 failed');
  await problemsIn('(auth)/a.ts', 'two/a.ts');

  // A round leaves out the task that an edit does not affect, whose error must stay.
  await start('Watch both', 'Watching for changes');
  await problemsIn('(auth)/a.ts', 'one/a.ts', 'two/a.ts');
  p.write('one/a.ts', RIGHT);
  await problemsIn('(auth)/a.ts', 'two/a.ts');
  const before = await rounds();
  await vs.reload();
  await problemsIn('two/a.ts');
  expect(await rounds()).toBe(before);
  p.write('two/a.ts', RIGHT);
  await problemsIn();
  await vs.runCommand('View: Toggle Terminal');
  await vs.waitForTerminal(/succeeded[^✗]*Press Ctrl-C to stop\.$/);
  await vs.terminalType('');
  await vs.page.keyboard.press('Control+C');
  expect(await vs.waitForTerminal(/Stopped watching[\s\S]*Terminal will be reused/)).not.toContain('exit code');

  p.write('one/a.ts', WRONG);
  await start('tsc --watch', 'Found 1 error');
  await problemsIn('one/a.ts');
  p.write('one/a.ts', RIGHT);
  await problemsIn();
}

async function endsTerminals(p, vs) {
  await vs.command('Watch Task', 'lint');
  await vs.waitForTerminal('Watching for changes');
  await vs.command('Run Without Cache', 'lint');
  await vs.waitForTerminal(/1 succeeded in \S+$/);
  await vs.page.locator('.terminal-tabs-entry', { hasText: 'lint (watch)' }).click();
  await vs.waitForTerminal('Watching for changes');

  const serving = p.start(['serve']);
  await serving.waitFor('| started');
  await vs.command('Attach Terminal', 'serve');
  await vs.waitForTerminal(/project [#$]/);
  await vs.terminalType('echo said-$((1+1)); touch go\n');
  await vs.waitForTerminal(/said-2[\s\S]*The container of task serve has gone/);
  await vs.shoot('ended-shell');
  await vs.command('Show Log', 'serve');
  await vs.waitForTerminal(/started\s+serve failed after .* exited with code 3/);
  await vs.shoot('ended-log');
}

describeWith(['editor', 'docker'], "VS Code's own views", () => {
  it('show the tests of reports, the problems of a real compiler, and why a terminal has ended', async () => {
    const compile = (folder: string) => ({ src: [folder], cmds: [{ cmd: `${TSC} a.ts`, path: folder }] });
    const p = project({
      'swage.yaml': {
        tasks: {
          test: {
            src: ['sum.mjs'],
            reports: ['junit.xml'],
            cmds: ['node --test --test-reporter=junit sum.mjs > junit.xml'],
          },
          lint: { src: ['(auth)'], cmds: ['echo "(auth)/a.ts(1,7): warning W1: Unused."'] },
          one: compile('one'),
          two: compile('two'),
          both: { deps: ['one', 'two'] },
          serve: { image: 'busybox', cmds: ['echo started; until [ -e go ]; do sleep 0.1; done; exit 3'] },
          dev: { continuous: true, cmds: [{ cmd: `${TSC} --watch --pretty a.ts`, path: 'one' }] },
        },
      },
      'sum.mjs': sumTest(11),
      'a.ts': RIGHT,
      '(auth)/a.ts': RIGHT,
      'one/a.ts': WRONG,
      'two/a.ts': WRONG,
      '.vscode/tasks.json': JSON.stringify({
        version: '2.0.0',
        tasks: [
          entry('Lint', 'lint', '$swage'),
          entry('Compile', 'two', '$tsc'),
          entry('Watch both', 'both', '$tsc-watch', { watch: true }),
          entry('tsc --watch', 'dev', '$tsc-watch', { isBackground: true }),
        ],
      }),
    });
    const vs = await editorOn(p, {
      // On a terminal, tsc words its errors in another way.
      env: { ...p.env, NO_COLOR: undefined },
      settings: { 'files.associations': { '*.ts': 'plaintext', '*.mjs': 'plaintext' } },
    });
    await vs.status('Swage: Docker').waitFor();
    await showsTests(p, vs);
    await matchesProblems(p, vs);
    await endsTerminals(p, vs);
  });
});
