// The packages of a workspace, and which of them depend on which.
import path from 'node:path';
import satisfies from 'semver/functions/satisfies';
import validRange from 'semver/ranges/valid';
import { PACKAGE_MANIFEST } from '../../../../schema/discovery';
import { InvalidField } from '../../keys/fields';
import { portablePath } from '../../paths';
import { foldersMatching } from '../../patterns/folder-glob';
import { globMatcher } from '../../patterns/glob';
import { error, type Problem } from '../../problem';
import type { Entry, Leaf } from '../../text/located';
import { catalogEntryOf } from '../catalogs';
import type { ImportSource } from '../imported';
import { type Manager, rangesOf } from './manager';
import { type Manifest, parseManifest, parsePnpmWorkspace } from './manifests';

export interface Package {
  /** Without a name of its own, it goes by its folder. */
  name: string;
  directory: string;
  /** From the root, with "" for that itself. */
  folder: string;
  manifest: Manifest;
  scripts: Map<string, Entry<Leaf>>;
  /** All that is installed for it, with ranges. */
  dependencies: Record<string, string>;
  /** Those that come from outside the workspace. */
  external: Record<string, string>;
  /** Its peers, and those of the workspace. The lock file knows whether one comes from outside after all. */
  others: Record<string, string>;
  /** Those of the workspace. */
  uses: { written: Leaf; target: Package }[];
  /** Folders and archives outside the workspace that it names with `file:` or `link:`. */
  linked: Leaf[];
  problems: Problem[];
}

export interface Workspace {
  root: Package;
  /** Without the root. */
  members: Package[];
  /** Of the files that say what the workspace is. */
  problems: Problem[];
}

export function workspaceOf(source: ImportSource, manifest: Manifest, manager: Manager): Workspace {
  const directory = path.dirname(manifest.path);
  const pnpm = source.read(path.join(directory, 'pnpm-workspace.yaml'), parsePnpmWorkspace);
  const { workspaces = [] } = manifest.content;
  const globs = pnpm?.content.packages ?? (Array.isArray(workspaces) ? workspaces : (workspaces.packages ?? []));
  const problems = [...manifest.problems, ...(pnpm?.problems ?? [])];
  const report = (problem: Problem, to: Problem[]) => {
    source.report(problem);
    to.push(problem);
  };
  const folders = new Set<string>();
  const exclusions: ((folder: string) => boolean)[] = [];
  for (const { value, at } of globs) {
    try {
      const glob = path.posix.normalize(value.replace(/^!/, '')).replace(/\/$/, '');
      if (value.startsWith('!')) {
        const matches = globMatcher(glob);
        exclusions.push(matches);
        for (const folder of folders) if (matches(portablePath(directory, folder))) folders.delete(folder);
        continue;
      }
      // An exclusion holds for later globs too, but with npm not for one that lies within it.
      const holding = exclusions.filter((matches) => manager.name !== 'npm' || !matches(glob));
      for (const folder of foldersMatching(source, directory, value))
        if (!holding.some((matches) => matches(portablePath(directory, folder)))) folders.add(folder);
    } catch (thrown) {
      if (!(thrown instanceof InvalidField)) throw thrown;
      report(error('invalid-value', at, thrown.message), problems);
    }
  }
  folders.delete(directory);

  const root = packageOf(manifest, directory);
  const byName = new Map<string, Package>();
  const seen = new Set([directory]);
  for (const folder of folders) {
    const real = source.find(path.join(folder, PACKAGE_MANIFEST)) && source.find(folder)?.path;
    const file = real && !seen.has(real) && source.read(path.join(real, PACKAGE_MANIFEST), parseManifest);
    if (!file) continue;
    seen.add(real);
    const member = packageOf(file, directory);
    const other = byName.get(member.name);
    if (other) {
      const message = `the package in ${other.folder} has this name too`;
      report(error('duplicate', (file.content.name ?? file.content).at, message), member.problems);
      member.name = member.folder;
    }
    byName.set(member.name, member);
  }
  const members = [...byName.values()];
  const byDirectory = new Map(members.map((member) => [member.directory, member]));
  for (const each of [root, ...members]) connect(each, manager, byName, byDirectory);
  return { root, members, problems };
}

function packageOf(manifest: Manifest, root: string): Package {
  const directory = path.dirname(manifest.path);
  const folder = portablePath(root, directory);
  const end = endOfScriptsIn(manifest);
  const scripts = (manifest.content.scripts ?? [])
    .filter(({ key }) => key.at.start < end)
    .filter(
      (entry): entry is Entry<Leaf> => typeof entry.value.value === 'string' && !entry.value.value.includes('\0'),
    );
  return {
    name: manifest.content.name?.value || folder || '//',
    directory,
    folder,
    manifest,
    scripts: new Map(scripts.map((entry) => [entry.key.value, entry])),
    dependencies: rangesOf(declaredBy(manifest)),
    external: {},
    others: {},
    uses: [],
    linked: [],
    problems: [...manifest.problems],
  };
}

/** A stray quote hides the brace that closes `scripts`, and the dependencies after it would be read as scripts. */
function endOfScriptsIn({ text, problems, content }: Manifest): number {
  const broken = problems.find(({ code }) => code === 'syntax')?.at.start ?? text.length;
  const from = Math.max(broken, content.scripts?.[0]?.key.at.start ?? 0);
  const brace = text.slice(from).search(/\}\s*[,}]/);
  return brace < 0 ? text.length : from + brace;
}

/** A peer dependency is its dependent's to install, and sets no order. */
function declaredBy({ content }: Manifest): Entry<Leaf>[] {
  return [content.devDependencies, content.dependencies, content.optionalDependencies].flatMap((each) => each ?? []);
}

function connect(
  user: Package,
  manager: Manager,
  byName: Map<string, Package>,
  byDirectory: Map<string, Package>,
): void {
  const used = new Map<Package, Leaf>();
  const rangeOf = ({ key, value }: Entry<Leaf>) =>
    catalogEntryOf(manager.catalogs, key.value, value.value) ?? value.value;
  for (const peer of user.manifest.content.peerDependencies ?? [])
    if (!Object.hasOwn(user.dependencies, peer.key.value)) user.others[peer.key.value] = rangeOf(peer);
  for (const { key, value } of declaredBy(user.manifest)) {
    const range = rangeOf({ key, value });
    const [, protocol, rest = range] = /^(workspace|file|link|portal|npm):(.*)$/s.exec(range) ?? [];
    let target: Package | undefined;
    if (protocol !== 'npm' && (/^\.\.?(\/|$)/.test(rest) || (protocol && protocol !== 'workspace'))) {
      target = byDirectory.get(path.resolve(user.directory, rest));
      if (!target) user.linked.push({ value: rest, at: value.at });
    } else if (protocol === 'workspace') target = byName.get(/^(@?[^@]+)@/.exec(rest)?.[1] ?? key.value);
    else if (manager.linksByRange) {
      const named = byName.get(key.value);
      target = named && admits(rest, named) ? named : undefined;
    }
    (target ? user.others : user.external)[key.value] = range;
    if (target && target !== user && !used.has(target)) used.set(target, key);
  }
  user.uses = [...used].map(([target, written]) => ({ written, target }));
}

/** A range that the workspace's own version does not meet is filled from the registry. */
function admits(range: string, { manifest }: Package): boolean {
  const version = manifest.content.version?.value;
  if (range === '*' || range === '') return true;
  if (/[:/@]/.test(range)) return false;
  return !version || !validRange(range) || satisfies(version, range);
}
