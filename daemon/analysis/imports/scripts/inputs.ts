// The files that a workspace's tasks read.
import path from 'node:path';
import { PACKAGE_MANIFEST } from '../../../../schema/discovery';
import { portablePath } from '../../paths';
import {
  type IgnoreRules,
  isExclusion,
  literalPattern,
  patternCovers,
  type SourcePattern,
  type SourceSet,
  sourcePattern,
} from '../../patterns/sources';
import type { Span } from '../../problem';
import type { Leaf } from '../../text/located';
import type { Manager } from './manager';
import type { Package, Workspace } from './packages';
import { DEFAULT_INPUTS, type Turbo, type TurboTask } from './turbo';

/** Tools look for these upwards. Turborepo leaves them to `globalDependencies`, and is wrong where that is forgotten. */
const ROOT_SETTINGS = [
  '{[tj]sconfig*.json,*.config.*,.*rc,.*rc.*,.editorconfig,.*ignore,biome.json*,patches}',
  '.yarn/patches',
];
const INSTALL_SETTINGS = [
  '{.npmrc,.yarnrc,.yarnrc.yml,pnpm-workspace.yaml,.pnpmfile.*,bunfig.toml,patches}',
  '.yarn/{patches,plugins,releases}',
];

export class Inputs {
  constructor(
    readonly workspace: Workspace,
    readonly manager: Manager,
    readonly ignoreRules: IgnoreRules,
  ) {}

  /** With `isBare`, only what stands for its dependencies. */
  ofTask(owner: Package, task: TurboTask | undefined, at: Span, isBare = false): SourceSet {
    const { directory } = owner;
    const { inputs = [], dotEnv = [] } = isBare ? {} : (task ?? {});
    const globs = inputs.filter(({ value }) => value !== DEFAULT_INPUTS);
    const takesAll = !isBare && (globs.length < inputs.length || globs.every(({ value }) => isExclusion(value)));
    const patternsOf = (some: Leaf[]) => some.map((glob) => this.#glob(owner, glob));
    return setOf(
      [
        takesAll ? this.#folder(directory, directory, at) : literalPattern(directory, owner.manifest.path, at),
        ...patternsOf([...globs.filter(({ isLate }) => !isLate), ...dotEnv]),
        ...this.#linked(owner),
      ],
      [...patternsOf(globs.filter(({ isLate }) => isLate)), this.#lockSlice(directory, [owner], at)],
    );
  }

  /** What every task of the workspace reads. */
  shared(turbo: Turbo | undefined, at: Span): SourceSet {
    const { root, members } = this.workspace;
    const { globalDependencies = [], globalDotEnv = [] } = turbo?.root.content ?? {};
    const used = new Set(root.uses.map(({ target }) => target));
    for (const each of used) for (const { target } of each.uses) used.add(target);
    const settings = ROOT_SETTINGS.map((value) => ({
      ...sourcePattern(root.directory, { value, at }),
      skips: this.ignoreRules,
    }));
    const globs = [...globalDependencies, ...globalDotEnv].filter(
      ({ value }) => !value.startsWith('$') || value.startsWith('$TURBO_'),
    );
    return setOf(
      [
        ...(members.length ? [...settings, ...this.#linked(root)] : []),
        ...[...used].map(({ directory }) => this.#folder(root.directory, directory, at)),
        ...globs.map((glob) => this.#glob(root, glob)),
      ],
      members.length ? [this.#manifest(root, at), this.#lockSlice(root.directory, [root, ...used], at)] : [],
    );
  }

  ofInstall(at: Span): SourceSet {
    const { root, members } = this.workspace;
    return setOf([
      ...[root, ...members].map((each) => this.#manifest(each, at)),
      literalPattern(root.directory, this.manager.lockFile, at),
      ...INSTALL_SETTINGS.map((value) => sourcePattern(root.directory, { value, at })),
    ]);
  }

  /** A glob of `turbo.json`, from the package's folder. */
  globFrom(owner: Package, { value, at }: Leaf): Leaf {
    const up = portablePath(owner.directory, this.workspace.root.directory) || '.';
    return { value: value.replace(/^(!?)\$TURBO_ROOT\$/, (_, negation) => negation + up), at, isLiteral: true };
  }

  #glob(owner: Package, glob: Leaf): SourcePattern {
    const pattern = sourcePattern(owner.directory, this.globFrom(owner, glob));
    // A glob may ask for ignored files, such as `.env*`, but no `**` means those of installed packages.
    return pattern.glob && !pattern.isExclusion && !glob.value.includes('node_modules')
      ? { ...pattern, skips: INSTALLED }
      : pattern;
  }

  #folder(from: string, folder: string, at: Span): SourcePattern {
    return { ...literalPattern(from, folder, at), skips: this.ignoreRules };
  }

  #linked({ directory, linked }: Package): SourcePattern[] {
    return linked.map(({ value, at }) => this.#folder(directory, path.resolve(directory, value), at));
  }

  #manifest({ directory }: Package, at: Span): SourcePattern {
    const pattern = literalPattern(this.workspace.root.directory, path.join(directory, PACKAGE_MANIFEST), at);
    return { ...pattern, part: { of: 'manifest' } };
  }

  #lockSlice(from: string, owners: Package[], at: Span): SourcePattern {
    const packages = owners.map(({ folder, external, others }) => ({ folder, external, others }));
    return { ...literalPattern(from, this.manager.lockFile, at), part: { of: 'lock', packages } };
  }
}

const INSTALLED: IgnoreRules = {
  ignores: (target) => /[/\\](node_modules|\.git|\.turbo)([/\\]|$)/.test(target),
  stateAbove: () => '',
};

/** In `turbo.json`, an exclusion holds wherever it stands. None holds for the `exempt`. */
function setOf(patterns: SourcePattern[], exempt: SourcePattern[] = []): SourceSet {
  const implied = patterns.map((pattern) => ({ ...pattern, isImplied: true }));
  const excludes = implied.filter(({ isExclusion: excludes }) => excludes);
  const includes = implied.filter(({ isExclusion: excludes }) => !excludes);
  const kept = exempt.map((each) => ({
    ...each,
    isImplied: true,
    overrides: excludes.length ? excludes : undefined,
    // A file that is an input anyway is meant whole.
    part: includes.some((other) => patternCovers(other, each.base)) ? undefined : each.part,
  }));
  return { includes: [...includes, ...kept], excludes };
}
