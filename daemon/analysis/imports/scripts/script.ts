import type { TaskFields } from '../../../../schema/build-file';
import type { Entry, Leaf, Located } from '../../text/located';
import { type Imported, type ImportedTask, literal, type Overridden } from '../imported';
import { frameworkVariables } from './frameworks';
import type { Inputs } from './inputs';
import type { Manager } from './manager';
import type { Package } from './packages';
import type { Turbo, TurboTask } from './turbo';

/** Where nothing says so, a script of such a name is taken never to end. */
const ENDLESS = /^(dev|start|serve|watch|preview|storybook)$|^(dev|start|serve|watch):|:(dev|watch)$/;

/** What Turborepo passes without being told, beyond what every task on the host inherits. */
const PASSED_UNLISTED = [
  'NODE_OPTIONS',
  'LD_LIBRARY_PATH',
  'DYLD_FALLBACK_LIBRARY_PATH',
  'VERCEL',
  ...['BUILDKIT', 'COMPOSE', 'COREPACK', 'DOCKER', 'GITHUB', 'NEXT', 'NIX', 'RUNNER', 'VERCEL'].map(
    (each) => `${each}_*`,
  ),
];

export interface ScriptUses {
  manager: Manager;
  turbo: Turbo | undefined;
  inputs: Inputs;
}

export function seemsEndless(name: string): boolean {
  return ENDLESS.test(name);
}

export function scriptOf(
  { manager, turbo, inputs }: ScriptUses,
  owner: Package,
  { key, value: script }: Entry<Leaf>,
  config: TurboTask | undefined,
): { fields: Located<TaskFields>; imported: Imported } {
  const { at, value: name } = key;
  const main = literal(
    manager.isPlugAndPlay
      ? `yarn run ${/^[\w:.@/-]+$/.test(name) ? name : `'${name.replaceAll("'", `'"'"'`)}'`}`
      : script.value,
    script.at,
  );
  const around = (prefix: string) => {
    const other = manager.runsPreAndPost ? owner.scripts.get(prefix + name)?.value : undefined;
    return other ? [literal(other.value, other.at)] : [];
  };
  const levels = owner.folder && !owner.folder.startsWith('..') ? owner.folder.split('/').length : 0;
  const global = turbo?.root.content;
  // Before version 2, `$NAME` among the dependencies was a variable.
  const dollars = [config?.dependsOn, global?.globalDependencies].flatMap((list) =>
    (list ?? []).filter(({ value }) => /^\$\w+$/.test(value)).map((each) => ({ ...each, value: each.value.slice(1) })),
  );
  const framework = frameworkVariables(owner.dependencies).map((pattern) => literal(pattern, at));
  const passed = [...(global?.globalPassThroughEnv ?? []), ...(config?.passThroughEnv ?? [])];
  const flag = (value: boolean) => ({ value, at });
  const fields: Located<TaskFields> = {
    at,
    description: literal(config?.description?.value ?? script.value, script.at),
    cmds: [...around('pre'), main, ...around('post')],
    bin: Array.from({ length: levels + 1 }, (_, up) => literal(`${'../'.repeat(up)}node_modules/.bin`, at)),
    envs: Object.entries(variablesOf(owner, name, manager)).map(([each, value]) => ({
      key: literal(each, at),
      value: literal(value, at),
    })),
    inputEnv: [...framework, ...(global?.globalEnv ?? []), ...(config?.env ?? []), ...dollars],
    passEnv: passed,
    generates: (config?.outputs ?? []).map((glob) => ({
      at: glob.at,
      path: inputs.globFrom(owner, glob),
      optional: flag(true),
    })),
    continuous: config ? config.persistent : flag(seemsEndless(name)),
    interactive: config?.interactive,
    pure: config && flag(config.cache?.value !== false),
  };
  const locations = { npm_package_json: owner.manifest.path, INIT_CWD: owner.directory };
  return { fields, imported: { mainCommand: main, locations } };
}

/** What rests on the overrides too. */
export function finishScript(
  { turbo }: ScriptUses,
  { fields, imported, name, key }: ImportedTask,
  config: TurboTask | undefined,
  overridden: Overridden,
): void {
  const { at } = key;
  const isDecided = overridden.has('generates') || overridden.has('pure') || overridden.has('cache');
  if (!config && !isDecided && !fields.continuous?.value) {
    const inTurbo = turbo ? 'List it in turbo.json with its "outputs", or give' : 'Give';
    imported.uncachedBecause = `nothing says what it writes. ${inTurbo} ${JSON.stringify(name)} "generates" or "pure: true" in a build file ("swage init" writes one)`;
  } else if (config?.cache?.value === false && !isDecided) {
    imported.uncachedBecause = 'turbo.json gives it "cache": false';
    imported.isRepeatable = true;
  }
  if (fields.image) return;
  // Turborepo passes only the variables that are listed, and a package manager passes all.
  const isStrict = config && turbo?.root.content.envMode?.value !== 'loose' && !turbo?.root.content.pipeline;
  const unlisted = (isStrict ? PASSED_UNLISTED : ['*']).map((pattern) => literal(pattern, at));
  fields.passEnv = isStrict ? [...(fields.passEnv ?? []), ...unlisted] : unlisted;
  if (process.platform === 'win32') fields.shell ??= literal('cmd.exe', at);
}

function variablesOf(
  { manifest: { content } }: Package,
  script: string,
  { name, version }: Manager,
): Record<string, string> {
  const flat = (prefix: string, value: unknown): [string, string][] => {
    if (typeof value !== 'object') return value === undefined ? [] : [[prefix, String(value)]];
    return Object.entries(value ?? {}).flatMap(([key, inner]) => flat(`${prefix}_${key.replace(/\W/g, '_')}`, inner));
  };
  return Object.fromEntries([
    ['npm_lifecycle_event', script],
    ['npm_config_user_agent', `${name}/${version ?? '?'} swage`],
    ...flat('npm_package', {
      name: content.name?.value,
      version: content.version?.value,
      config: content.config?.value,
    }),
  ]);
}
