import { expect, it } from 'vitest';
import { buildFileReference, settingsReference } from '../../schema/reference';

it('docs/build-file.md is current', async () => {
  await expect(buildFileReference()).toMatchFileSnapshot('../../docs/build-file.md');
});

it('docs/settings.md is current', async () => {
  await expect(settingsReference()).toMatchFileSnapshot('../../docs/settings.md');
});

it('every key has a meaning', () => {
  expect((buildFileReference() + settingsReference()).match(/^.*\| (Required\. )? \|$/gm)).toBeNull();
});
