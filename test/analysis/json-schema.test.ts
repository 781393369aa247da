import fs from 'node:fs';
import path from 'node:path';
import Ajv from 'ajv';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { jsonSchema } from '../../schema/json-schema';
import { CORPUS, describeWith } from '../rigs/suites';

const accepts = new Ajv({ strict: false }).compile(jsonSchema());

it('the JSON Schema refuses an unknown key and a wrong shape', () => {
  expect(accepts({ tasks: { a: { cmds: ['x'], envs: { N: 1 } } } })).toBe(true);
  expect(accepts({ tasks: { a: { cmd: ['x'] } } })).toBe(false);
  expect(accepts({ tasks: { a: { deps: 'b' } } })).toBe(false);
});

describeWith('corpus', 'the JSON Schema', () => {
  it('accepts every real file that has no unknown key', () => {
    const { projects } = JSON.parse(fs.readFileSync(path.join(CORPUS, 'expected.json'), 'utf8'));
    const refused = Object.entries(projects)
      .filter(([, { loads }]) => loads)
      .filter(([folder, { file }]) => !accepts(parse(fs.readFileSync(path.join(CORPUS, folder, file), 'utf8'))));
    expect(refused.map(([folder]) => folder)).toEqual(['v1.5/examples/unknown']);
  });
});
