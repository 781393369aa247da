import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { engineRig } from '../rigs/engine';
import { removeAtOnce } from '../rigs/files';

const MODULES = path.join(import.meta.dirname, '../../node_modules');
const suite = (cases: string, name = 'sum') => `<testsuite name="${name}">${cases}</testsuite>`;
const PASSING = suite('<testcase name="adds"/>');
const TEST = { src: ['in'], pure: true, reports: ['junit.xml'], cmds: ['cp in junit.xml'] };

/** Runs the task `test`, and gives each of its tests as one line. */
async function outcomeIn(rig, options = {}) {
  const { tasks, warnings } = await rig.start(['test'], options).ended;
  const { phase, tests, notes } = tasks.at(-1);
  const found = tests ? rig.engine.tests(tests.id).tests : [];
  const lines = found.map(({ suites, name, outcome, file, failures = [] }) =>
    [
      [...suites, name].join(' / '),
      outcome,
      ...(file ? [`in ${file}`] : []),
      ...failures.flatMap(({ location }) => (location ? `at ${location.file}:${location.line}` : [])),
    ].join(', '),
  );
  return { phase, lines, warnings, notes, found, counts: tests };
}

describe('the report of', () => {
  it('vitest, run in a folder of the task', async () => {
    const cmd = `node ${MODULES}/vitest/vitest.mjs run --globals --reporter=junit --outputFile=junit.xml`;
    const rig = engineRig(
      { test: { reports: ['web/junit.xml'], cmds: [{ cmd, path: 'web' }] } },
      {
        '(shop)/[id].test.js': '',
        'web/(shop)/[id].test.js':
          "it('adds', () => {});\nit('carries', () => {\n  expect(1).toBe(2);\n});\nit.skip('later');",
      },
    );
    const { lines, found, phase, counts } = await outcomeIn(rig);
    expect(lines).toEqual([
      '(shop)/[id].test.js / adds, passed, in web/(shop)/[id].test.js',
      '(shop)/[id].test.js / carries, failed, in web/(shop)/[id].test.js, at web/(shop)/[id].test.js:3',
      '(shop)/[id].test.js / later, skipped, in web/(shop)/[id].test.js',
    ]);
    expect(found[1].failures[0].message).toMatch(/^AssertionError: expected 1 to be 2/);
    expect([phase, counts]).toMatchObject(['failed', { passed: 1, failed: 1, skipped: 1 }]);
  });

  it("Node's test runner", async () => {
    const rig = engineRig(
      { test: { reports: ['junit.xml'], cmds: ['node --test --test-reporter=junit "a b.mjs" > junit.xml'] } },
      {
        'a b.mjs': `import { describe, it } from 'node:test';
          describe('sum', () => describe('of two', () => it('carries', () => {
            throw new Error('no');
          })));
          it.todo('later', () => { throw new Error('not yet') });`,
      },
    );
    const { lines, found } = await outcomeIn(rig);
    expect(lines).toEqual([
      expect.stringMatching(/^sum \/ of two \/ carries, failed,.* at a b.mjs:3$/),
      expect.stringMatching(/^later, skipped/),
    ]);
    expect(JSON.stringify(found)).not.toContain(rig.dir);
  });

  it.each([
    [
      'jest-junit',
      ['src/sum.test.js', 'node_modules/expect/index.js'],
      `<testsuites name="jest tests"><testsuite name="sum"><testcase classname="sum carries" name="sum carries" time="0.003">
        <failure>Error: \x1b[2mexpect(\x1b[22mreceived).toBe(expected)
    at toBe (DIR/node_modules/expect/index.js:9:1)
    at Object.&lt;anonymous&gt; (DIR/src/sum.test.js:7:21)</failure></testcase></testsuite></testsuites>`,
      ['sum / sum carries, failed, at src/sum.test.js:7'],
    ],
    [
      'pytest',
      ['tests/test_sum.py', 'conftest.py'],
      suite(
        `<testcase classname="tests.test_sum.TestSum" name="test_carries[1-2]"><failure message="assert 1 == 2">E  assert 1 == 2

tests/test_sum.py:3: AssertionError</failure></testcase>
        <testcase classname="tests.test_sum" name="test_db"><error message="failed on setup">conftest.py:8: KeyError</error></testcase>`,
        'pytest',
      ),
      [
        'tests.test_sum.TestSum / test_carries[1-2], failed, in tests/test_sum.py, at tests/test_sum.py:3',
        'tests.test_sum / test_db, errored, in tests/test_sum.py, at conftest.py:8',
      ],
    ],
    [
      'Maven or Gradle',
      ['lib/src/test/java/shop/SumTest.java', 'lib/src/main/java/shop/Sum.java'],
      suite(
        `<properties><property name="a" value="b"/></properties>
        <testcase name="carries()" classname="shop.SumTest$Big" time="1,200.5"><error type="java.lang.ArithmeticException"><![CDATA[java.lang.ArithmeticException
	at shop.Sum.of(Sum.java:4)
	at shop.SumTest$Big.carries(SumTest.java:21)]]></error></testcase>
        <testcase name="flaky" classname="shop.SumTest"><flakyFailure message="once"/></testcase><system-out>x</system-out>`,
        'shop.SumTest',
      ),
      [
        'shop.SumTest / shop.SumTest$Big / carries(), errored, in lib/src/test/java/shop/SumTest.java, at lib/src/test/java/shop/SumTest.java:21',
        'shop.SumTest / flaky, passed, in lib/src/test/java/shop/SumTest.java',
      ],
    ],
    [
      'go-junit-report',
      ['sum_test.go', 'cart/sum_test.go'],
      suite(
        `<testcase name="TestSum/big" classname="example.com/shop/cart"><failure message="Failed"><![CDATA[    sum_test.go:14: got 1, want 2]]></failure></testcase>`,
        'example.com/shop/cart',
      ),
      ['example.com/shop/cart / TestSum/big, failed, at cart/sum_test.go:14'],
    ],
    [
      'a container that has the files under another path',
      ['src/a.js'],
      suite('<testcase name="x"><failure>at /usr/lib/a.js:1:1\nat /app/a.js:5:1</failure></testcase>'),
      ['sum / x, failed, at src/a.js:5'],
    ],
  ])('%s', async (_, files, report, expected) => {
    const rig = engineRig(
      { test: { ...TEST, src: ['in', ...files], image: 'tools', mounts: ['src:/app'] } },
      Object.fromEntries(files.map((file) => [file, ''])),
    );
    rig.write('in', report.replaceAll('DIR', rig.dir));
    const { lines, found, warnings } = await outcomeIn(rig);
    expect([lines, warnings]).toEqual([expected, []]);
    expect(JSON.stringify(found)).not.toContain('\\u001b');
  });

  it('Windows PowerShell, in UTF-16, and with a long message', async () => {
    const rig = engineRig({ test: TEST });
    const report = suite(
      `<testcase name="größe"><failure message="${'x'.repeat(200_000)}">a\r\nb</failure></testcase>`,
    );
    fs.writeFileSync(rig.at('in'), Buffer.from(`\ufeff${report}`, 'utf16le'));
    const { lines, found } = await outcomeIn(rig);
    expect([lines, found[0].failures[0].message.slice(-3)]).toEqual([['sum / größe, failed'], 'a\nb']);
  });
});

it.each([
  ['cut short', 'echo "<testsuite><testcase>" > junit.xml', 'not well-formed XML at line 2: Unclosed root tag'],
  ['empty', ': > junit.xml', 'it is empty'],
  ['JSON', 'echo {} > junit.xml', 'not well-formed XML at line 1'],
  ['other XML', 'echo "<coverage/>" > junit.xml', 'it is not JUnit XML'],
  ['an entity bomb', 'cp in junit.xml', 'Invalid character entity'],
  ['deep', 'yes "<testsuite>" | head -n 9999 > junit.xml', 'nested more than 64 deep'],
  ['huge', 'head -c 68000000 /dev/zero > junit.xml; exit 1', 'larger than 64 MiB'],
  ['missing', 'true', 'it did not write its report junit.xml'],
  ['a link', 'ln -s in junit.xml', 'it did not write its report junit.xml'],
])('a report that is %s is a warning', async (_, command, warning) => {
  const bomb = `<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]>${suite('<testcase name="&b;"/>')}`;
  const rig = engineRig({ test: { ...TEST, cmds: [command] } }, { in: bomb });
  expect(await outcomeIn(rig)).toMatchObject({
    phase: command.endsWith('exit 1') ? 'failed' : 'succeeded',
    lines: [],
    warnings: [expect.stringContaining(warning)],
  });
});

it('shows no report that an earlier run or the user left, and deletes only its own', async () => {
  const cmds = ['mkdir -p out; echo text > out/log.txt; for n in $(cat in); do cp passing out/$n.xml; done'];
  const rig = engineRig(
    { test: { ...TEST, reports: ['out'], cmds } },
    { in: 'a b', passing: PASSING, 'out/mine.xml': PASSING },
  );
  expect(await outcomeIn(rig)).toMatchObject({ lines: { length: 2 }, warnings: [] });
  rig.write('in', 'a');
  expect(await outcomeIn(rig)).toMatchObject({ lines: { length: 1 }, notes: undefined });
  rig.write('in', '');
  expect(await outcomeIn(rig)).toMatchObject({ lines: [], warnings: ['test: it did not write its report out'] });
  expect([fs.readdirSync(rig.at('out')), rig.trashed()]).toEqual([['log.txt', 'mine.xml'], []]);
});

it('gives the tests of a cached task, in another checkout too, and runs it when the cache has lost them', async () => {
  const report = suite('<testcase name="adds" file="$PWD/in"/>').replaceAll('"', '\\"');
  const tasks = { test: { ...TEST, src: ['.'], cmds: [`echo "${report}" > junit.xml`] } };
  const first = engineRig(tasks);
  const lines = ['sum / adds, passed, in in'];
  expect(await outcomeIn(first)).toMatchObject({ phase: 'succeeded', lines, notes: undefined });
  expect(await outcomeIn(first)).toMatchObject({ phase: 'cached', lines });

  const second = engineRig(tasks);
  const folder = path.join(first.home, 'stored');
  await first.engine.storeResults(first.request('cache.store', [], { folder }), first.progress);
  await second.engine.restoreResults(second.request('cache.restore', [], { folder }), second.progress);
  expect(await outcomeIn(second)).toMatchObject({ phase: 'cached', lines, counts: { passed: 1 } });
  expect(second.read('junit.xml')).toBe(first.read('junit.xml'));

  removeAtOnce(path.join(first.home, 'cache'));
  expect(await outcomeIn(first)).toMatchObject({ phase: 'succeeded', lines });
});

it('carries out a rollback of a task whose only output is a report', async () => {
  const rig = engineRig({ test: { ...TEST, pure: false } });
  for (const text of [PASSING, suite(''), PASSING]) {
    rig.write('in', text);
    expect(await rig.ran(['test'])).toEqual(['test']);
  }
});

it('masks secrets, however the report escapes them', async () => {
  const rig = engineRig(
    { test: { ...TEST, secrets: [{ from: 'env:KEY', env: 'KEY' }] } },
    { in: suite('<testcase name="as top&amp;secret"><failure>top&#38;secret</failure></testcase>') },
  );
  const { found } = await outcomeIn(rig, { env: { KEY: 'top&secret' } });
  expect(found).toMatchObject([{ name: 'as ***', failures: [{ message: '***' }] }]);
});

it('leaves no part of a secret where it cuts a long failure', async () => {
  const long = 'top-secret '.repeat(2000);
  const rig = engineRig(
    { test: { ...TEST, secrets: [{ from: 'env:KEY', env: 'KEY' }] } },
    { in: suite(`<testcase name="a"><failure message="${long}">x ${long}</failure></testcase>`) },
  );
  const { found } = await outcomeIn(rig, { env: { KEY: 'top-secret' } });
  expect(new Set(found[0].failures[0].message.match(/\S+/g))).toEqual(new Set(['***', 'x']));
});

it('gives the tests of a task that printed to a terminal', async () => {
  const rig = engineRig({ test: TEST }, { in: PASSING });
  const { lines, counts } = await outcomeIn(rig, { terminal: { columns: 80, rows: 24 } });
  expect([counts.id.at(-1), lines]).toEqual(['t', ['sum / adds, passed']]);
});
