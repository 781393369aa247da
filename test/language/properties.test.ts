import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Project } from '../../daemon/workspace/project/project';
import { languageServer } from '../rigs/language';

const VALID = `envs: &e {A: 1, B: "$A"}
references: {self: ., lib: {path: lib.yaml, with: {X: "2"}}}
services:
  db: {image: "redis:7", ports: [":1"], init: {cmds: [x]}}
tasks:
  base: &base
    envs: *e
    src: [lib.yaml, '!x', "**/*.é"]
    cmds:
      - |
        echo \${A} 😀
  a:
    <<: *base
    deps: [base, 'self:self:base', lib:t]
    needs: [{service: db, name: n}]
    generates:
      - path: out
  b: {extend: self:a, deps: [a], needs: [db]}
`;
const FILES = { 'swage.yaml': VALID, 'lib.yaml': 'envs: {X: 1}\ntasks: {t: {}}\n' };
const REQUESTS = [
  'completion',
  'hover',
  'definition',
  'references',
  'prepareRename',
  'codeAction',
  'documentSymbol',
  'documentLink',
  'codeLens',
];
const place = fc.nat(VALID.length);

it('no truncation or mutation, at any cursor, makes a request fail', async () => {
  const { ask, diagnostics } = await languageServer(FILES);
  const insertion = fc.constantFrom(
    '',
    '\n',
    '\r',
    ' ',
    '\t',
    ':',
    '- ',
    '[',
    '{',
    '}',
    '"',
    "'",
    '#',
    '*',
    '&',
    '!',
    '|',
    '$',
    '? ',
    '---\n',
    '\0',
    '__proto__: ',
  );
  const mutation = fc.tuple(place, fc.oneof(fc.nat(6), fc.constant(VALID.length)), insertion);
  const property = fc.asyncProperty(
    fc.array(mutation, { minLength: 1, maxLength: 3 }),
    place,
    async (mutations, cursor) => {
      const text = mutations.reduce(
        (result, [at, cut, put]) => result.slice(0, at) + put + result.slice(at + cut),
        VALID,
      );
      await Promise.all(REQUESTS.map((method) => ask(method, `${text.slice(0, cursor)}‸${text.slice(cursor)}`)));
      if (cursor % 5 === 0) expect(await diagnostics()).toBeInstanceOf(Array);
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 200 });
});

it('after a rename the graph is the same but for the name', async () => {
  const { ask, applied, p } = await languageServer(FILES);
  const graphOf = (texts: Record<string, string>) => {
    const model = new Project(
      `${p.dir}/swage.yaml`,
      p.home,
      new Map(Object.entries(texts).map(([file, text]) => [`${p.dir}/${file}`, text])),
    ).model();
    const all = [...model.tasks.values(), ...model.services.values()];
    const edges = all.map((each) =>
      [each.base, ...[...each.deps, ...each.needs].map(({ target }) => target)].map((other) => all.indexOf(other)),
    );
    return {
      edges,
      errors: [...model.problems, ...all.flatMap(({ problems }) => problems)].filter(
        ({ severity }) => severity === 'error',
      ),
    };
  };
  const cursors = [...VALID.matchAll(/(?<![&*])\b(base|self|db|lib(?!\.)|t|a)\b/g)].map(({ index }) => index);
  const name = fc.oneof(
    fc.constantFrom('null', 'true', '1.10', "it's", 'x, y', '#', 'é😀'),
    fc.stringMatching(/^[c-z"\\ *-]{1,4}z$/),
  );
  const property = fc.asyncProperty(fc.constantFrom(...cursors), name, async (cursor, newName) => {
    const changed = applied(await ask('rename', `${VALID.slice(0, cursor)}‸${VALID.slice(cursor)}`, { newName }));
    expect(changed['swage.yaml']).not.toBe(VALID);
    expect(graphOf(changed)).toEqual(graphOf({}));
  });
  await fc.assert(property, { seed: 5, numRuns: 60 });
});
