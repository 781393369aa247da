import fs from 'node:fs';
import { messageOf } from '../../schema/errors';
import type { Caller } from '../../schema/protocol';
import type { Check } from '../../schema/reports';
import { plural } from '../../schema/units';
import { resolveEnvironment } from '../analysis/environments';
import { BUILD } from '../system/build';
import { settingsFile } from '../workspace/project/settings';
import { problemsOf } from '../workspace/project/validate';
import type { Server } from './server';

const CACHE_HEALTH = { local: '', s3: 'its bucket answers', registry: 'its registry answers, and takes uploads' };

/** Something that this project does not use is at most a warning. */
export async function examine({ engine, address }: Server, caller: Caller): Promise<Check[]> {
  const { isDaemon, settings, runtimes } = engine.options;
  const checks: Check[] = [];
  const check = async (name: string, isNeeded: boolean, probe: () => Promise<string> | string) => {
    try {
      checks.push({ name, status: 'ok', message: await probe() });
    } catch (error) {
      checks.push({ name, status: isNeeded ? 'error' : 'warning', message: messageOf(error) });
    }
  };
  await check(
    'swage',
    true,
    () =>
      `${BUILD.version} on Node ${process.versions.node}, ${isDaemon ? `daemon pid ${process.pid}` : 'without a daemon'}`,
  );
  await check('home', true, () => {
    fs.mkdirSync(address.stateFolder, { recursive: true, mode: 0o700 });
    fs.accessSync(address.stateFolder, fs.constants.W_OK);
    return address.home;
  });
  await check(
    'settings',
    true,
    () => settings() && (fs.existsSync(settingsFile(address.home)) ? settingsFile(address.home) : 'the defaults'),
  );

  const model = engine.project(caller.file).model();
  const hasFile = fs.existsSync(caller.file);
  await check('build file', hasFile, () => {
    if (!hasFile) throw new Error('there is none here or above; "swage init" writes one');
    const errors = problemsOf(model, caller).filter(({ severity }) => severity === 'error');
    if (errors.length) throw new Error(`${plural(errors.length, 'error')}; see "swage validate"`);
    return `${caller.file}: ${plural(model.tasks.size, 'task')}, ${plural(model.services.size, 'service')}`;
  });

  for (const [name, { fields }] of model.caches) {
    const health = fields.backend && CACHE_HEALTH[fields.backend.type.value];
    if (health) await check(`cache ${name}`, false, () => engine.checkCache(caller, name).then(() => health));
  }

  let findings: Check[] = [];
  const usesContainers = [...model.tasks.values(), ...model.services.values()].some(({ fields }) => fields.image);
  const environment = resolveEnvironment(model, caller.environment, caller);
  await check(environment.kind === 'docker' ? 'Docker' : 'Kubernetes', usesContainers, async () => {
    const runtime = await runtimes.containers({ environment, caller });
    const connection = await runtime.check();
    findings = await runtime.findings();
    return connection;
  });
  return [...checks, ...findings];
}
