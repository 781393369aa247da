import path from 'node:path';
import { portablePath } from '../../paths';
import { type ImportedTask, type ImportSource, literal } from '../imported';
import type { Inputs } from './inputs';
import type { Manager } from './manager';
import type { Workspace } from './packages';
import { pinsOf } from './pins';

/** They change only what has to change, where `npm ci` would begin by deleting the user's `node_modules`. */
const COMMANDS = {
  npm: 'npm install --no-audit --no-fund',
  pnpm: 'pnpm install',
  yarn: 'yarn install',
  bun: 'bun install',
};
const REGISTRY_SETTINGS = ['npm_config_*', 'NPM_*', 'NODE_AUTH_TOKEN', 'YARN_*', 'PNPM_*', 'BUN_*', 'COREPACK_*'];

/** Undefined if there is nothing to install. */
export function installTaskOf(
  source: ImportSource,
  { root, members, problems }: Workspace,
  manager: Manager,
  inputs: Inputs,
): ImportedTask | undefined {
  const packages = [root, ...members];
  if (!manager.isPlugAndPlay && !packages.some(({ dependencies }) => Object.keys(dependencies).length))
    return undefined;
  const { content } = root.manifest;
  const start = { ...content.at, end: content.at.start + 1 };
  const at = content.packageManager?.at ?? start;
  const outputs = [
    ...(manager.isPlugAndPlay
      ? ['.pnp.cjs', '.pnp.loader.mjs', '.yarn/unplugged']
      : packages.map(({ folder }) => path.posix.join(folder, 'node_modules'))),
    portablePath(root.directory, manager.lockFile),
  ];
  const task: ImportedTask = {
    kind: 'task',
    name: 'install',
    key: { value: 'install dependencies', at },
    file: root.manifest,
    directory: root.directory,
    prefix: '',
    fields: {
      at,
      description: literal(`Installs the dependencies with ${manager.name}, unless they are installed`, at),
      cmds: [literal(COMMANDS[manager.name], at)],
      generates: outputs.map((output, index) => ({
        at,
        path: literal(output, at),
        optional: { value: index > 0, at },
        lazy: { value: true, at },
      })),
      passEnv: REGISTRY_SETTINGS.map((name) => literal(name, at)),
    },
    problems,
    imported: {
      sources: inputs.ofInstall(at),
      install: {
        folder: root.directory,
        lockFile: manager.isPlugAndPlay ? undefined : manager.lockFile,
        pins: pinsOf(manager),
        packages: new Map(
          packages.map(({ folder, dependencies, external, manifest }) => [
            folder,
            {
              external,
              linked: Object.keys(dependencies).filter((name) => !Object.hasOwn(external, name)),
              optional: (manifest.content.optionalDependencies ?? []).map(({ key }) => key.value),
            },
          ]),
        ),
      },
    },
  };
  source.override(task);
  // The scripts of an install may read any variable, as they would by hand.
  if (!task.fields.image) task.fields.passEnv = [literal('*', at)];
  return task;
}
