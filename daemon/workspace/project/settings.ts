import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../../schema/errors';
import { DEFAULT_SETTINGS, type Settings, settings } from '../../../schema/settings';
import type { Problem } from '../../analysis/problem';
import { readLocated, withoutPlaces } from '../../analysis/text/located';
import { parseYaml } from '../../analysis/text/yaml-tree';
import { readText } from './read-text';

export function settingsFile(home: string): string {
  return path.join(home, 'settings.yaml');
}

/** Read for each request, so that a change needs no restart. A misspelt key is an error: it may be a safeguard. */
export function loadSettings(home: string): Settings {
  const file = settingsFile(home);
  if (!fs.existsSync(file)) return DEFAULT_SETTINGS;
  const text = readText(file);
  if (typeof text !== 'string') throw new UserError(`${file}: ${text.message}`);
  const { tree, problems } = parseYaml(file, text);
  const located = readLocated(settings, tree, problems);
  const describe = ({ at, message }: Problem) => `${file}:${text.slice(0, at.start).split('\n').length}: ${message}`;
  if (problems.length) throw new UserError(problems.map(describe).join('\n'));
  return { ...DEFAULT_SETTINGS, ...withoutPlaces(settings, located) };
}
