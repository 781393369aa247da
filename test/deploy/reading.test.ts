// Generated YAML, read by Swage and by the real kubectl and helm. Each program gets all cases in one start.

import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import type { ReleaseForm } from '../../daemon/analysis/resolved';
import { jsonForYaml, jsonText } from '../../daemon/runtimes/kubernetes/releases/reading/json-text';
import { parseManifests } from '../../daemon/runtimes/kubernetes/releases/reading/manifests';
import { analysed } from '../rigs/analysis';
import { kubectl } from '../rigs/cluster';
import { describeWith } from '../rigs/suites';

const SEED = Number(process.env.SEED ?? 18);
const oneOf = (words: string) => fc.constantFrom(...words.split(' '));
const joined = (part: fc.Arbitrary<string>, maxLength: number) =>
  fc.array(part, { minLength: 1, maxLength }).map((parts) => parts.join(''));
const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) => fc.sample(arbitrary, { seed: SEED, numRuns });

const word = oneOf(
  'y Y yes yEs NO n on Off oN true TRUE tRue . e2 E501 = inf .iNf NaN 12:30 2024-01-02 1.2.3 0440 089',
);
const short = fc.oneof(word, joined(oneOf('0 0 1 7 8 9 . . _ e E - + x X o O b f'), 6)).filter((text) => text !== '-');
const large = fc
  .tuple(oneOf(' - +'), fc.constantFrom(53n, 63n, 64n), fc.bigInt(-2n, 2n), fc.constantFrom(8, 10, 16))
  .map(([sign, bits, off, base]) => sign + ({ 8: '0', 16: '0x' }[base] ?? '') + (2n ** bits + off).toString(base));
const plain = fc.oneof({ arbitrary: short, weight: 6 }, large, oneOf('~ null Null nULL 1e999'));
const scalar = fc.oneof(
  { arbitrary: plain, weight: 6 },
  plain.map((text) => `"${text}"`),
  plain.map((text) => `!!str ${text}`),
  oneOf(String.raw`"\x85\x7f\L" "\U0001F600" 'it''s'`),
);
const entry = fc.oneof(
  { arbitrary: scalar.map((text) => `k: ${text}`), weight: 3 },
  short.map((key) => `${key}: v`),
);

/** A line break, with any indentation. */
const gap = fc.oneof(
  oneOf('\n \n\n \r\n'),
  fc.nat(7).map((depth) => `\n${' '.repeat(depth)}`),
  fc.constant(' '),
);
const quoted = fc.oneof(
  joined(fc.oneof(gap, oneOf(String.raw`a b: # ] \" \' \\ '`)), 6).map((text) => `"${text}"`),
  joined(fc.oneof(gap, oneOf(`a b: # } '' " \\`)), 6).map((text) => `'${text}'`),
);
const { flow } = fc.letrec<{ flow: string; item: string }>((tie) => ({
  item: fc.oneof({ maxDepth: 2 }, word, quoted, tie('flow')),
  flow: fc
    .tuple(fc.boolean(), fc.array(fc.tuple(gap, oneOf('a b c'), tie('item')), { maxLength: 3 }), gap)
    .map(([isMap, items, end]) => {
      const inner = items.map(([before, key, item]) => before + (isMap ? `${key}: ${item}` : item)).join() + end;
      return isMap ? `{${inner}}` : `[${inner}]`;
    }),
}));
const line = fc.oneof(
  fc
    .tuple(oneOf('a b c'), fc.oneof(quoted, flow, word), oneOf(' \t#c'))
    .map(([key, text, end]) => `${key}: ${text}${end}`),
  fc.oneof(quoted, flow).map((text) => `list:\n  - ${text}#c\n  - in: ${text}\n    next: 1`),
  fc
    .tuple(oneOf('| |- |+ > >- |2'), oneOf(' \n'))
    .map(([head, end]) => `b: ${head}\n    "\\' [\n\n     y\n    z${end}`),
  oneOf('| |- >').map((head) => `a:\n  ${head}\n    text\n  b: [-f, -]`),
  oneOf('*one *two [*one,*two] {c:\t3}').map((merged) => `<<: ${merged}`),
  oneOf('!!int\t"7" !!float\t1 !!bool\tyes !!null\t~ !!binary\taGk= !own\t1 *one').map((text) => `c: ${text}`),
);

/** Parsed so that long integers keep all their digits, and zero has no sign. */
function comparable(json: string): unknown {
  return JSON.parse(
    json.replace(/"(?:[^"\\]|\\.)*"|(?<![\d.])(-?\d{16,})(?![\d.e])/g, (all, digits) =>
      digits ? `"#${digits}"` : all,
    ),
    (_, value) => (value === 0 ? 0 : value),
  );
}

describeWith('cluster', 'manifests', () => {
  it('are read as kubectl reads them', async () => {
    const specs = [
      ...sample(entry, 1500),
      ...sample(fc.array(line, { minLength: 1, maxLength: 4 }), 500).map((lines) => lines.join('\n  ')),
    ];
    const head = 'apiVersion: x/v1\nkind: T\nmetadata: {name: a}\nbases: [&one {a: 1, b: 1}, &two {b: 2, c: 2}]\n';
    const text = specs.map((spec) => `${head}spec:\n  ${spec}\n`).join('---#c\n');
    const printed = await kubectl(['label', '--local', '-f', '-', 'a=b', '-o', 'json'], text);
    const theirs = printed
      .split(/(?<=^\})\n(?=\{)/m)
      .map((json, index) => [specs[index], (comparable(json) as { spec }).spec]);
    const problems: string[] = [];
    const ours = parseManifests('f', text, problems).map(({ object }, index) => [
      specs[index],
      comparable(jsonText(object.spec)),
    ]);
    expect([problems, theirs.length]).toEqual([[], specs.length]);
    for (const [index, each] of theirs.entries()) expect(ours[index]).toEqual(each);
  });
});

describeWith('helm', 'values in a build file', () => {
  it('reach a chart as those in a values file do', () => {
    const entries = sample(entry, 1500);
    const values = `{on: 1, cases: [${entries.map((each) => `{${each} }`).join(', ')}]}`;
    const { dir, service, messages } = analysed(`services:\n  a:\n    helm: {chart: c, values: ${values}}`, {
      'c/Chart.yaml': { apiVersion: 'v2', name: 'c', version: '1.0.0' },
      'c/templates/a.yaml':
        'keys: {{ keys .Values | sortAlpha }}\ncases:{{ range .Values.cases }}\n- {{ printf "%#v" . | quote }}{{ end }}',
    });
    const seen = (input: string) => {
      const { keys, cases } = parse(
        execFileSync('helm', ['template', 'c', '--values=-'], { cwd: dir, input, encoding: 'utf8' }),
      );
      // JSON has no negative zero.
      return [keys, ...cases.map((each, index) => `${entries[index]} is ${each.replace(':-0}', ':0}')}`)];
    };
    expect(messages()).toEqual([]);
    expect(seen(jsonForYaml((service('a').form as ReleaseForm).chart.values))).toEqual(seen(values));
  });
});
