import { expect, it } from 'vitest';
import { buildFileReference, settingsReference } from '../../schema/reference';
import { analysed } from '../rigs/analysis';

const inTask = (entry: string) => `tasks: { a: { image: alpine, ${entry} } }`;

/** Keys that the analysis may refuse. It is asked, so that the page follows when one of them gains support. */
const SAMPLES = {
  runner: inTask('runner: office'),
  build: 'tasks: { a: { build: { context: . } } }',
  git: 'includes: { a: { git: ./repository, path: swage.yaml } }',
};

it('docs/build-file.md is current', async () => {
  const refused = Object.entries(SAMPLES)
    .filter(([, text]) => analysed(text).codes().includes('error not-supported'))
    .map(([key]) => key);
  await expect(buildFileReference(refused)).toMatchFileSnapshot('../../docs/build-file.md');
});

it('docs/settings.md is current', async () => {
  await expect(settingsReference()).toMatchFileSnapshot('../../docs/settings.md');
});

it('every key has a meaning', () => {
  expect((buildFileReference([]) + settingsReference()).match(/^.*\| (Required\. )? \|$/gm)).toBeNull();
});
