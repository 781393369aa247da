// Which package manager a workspace uses, and how that runs a script.
import path from 'node:path';
import type { Entry, Leaf } from '../../text/located';
import type { Catalogs } from '../catalogs';
import type { ImportSource } from '../imported';
import { type Manifest, parseNpmSettings, parsePnpmWorkspace, parseYarnSettings } from './manifests';

const LOCK_FILES = {
  pnpm: ['pnpm-lock.yaml'],
  yarn: ['yarn.lock'],
  bun: ['bun.lock', 'bun.lockb'],
  npm: ['npm-shrinkwrap.json', 'package-lock.json'],
} as const;

type Name = keyof typeof LOCK_FILES;

export interface Manager {
  name: Name;
  version: string | undefined;
  /** Where it is, or where an install will write it. */
  lockFile: string;
  runsPreAndPost: boolean;
  /** With Yarn's Plug'n'Play there is no `node_modules`, and only Yarn can start a script. */
  isPlugAndPlay: boolean;
  /** Whether a plain range that fits a package of the workspace means that one. */
  linksByRange: boolean;
  catalogs: Catalogs<string>;
  /** The maps of `overrides` or `resolutions` that it heeds, as written. */
  overrides: unknown[];
}

export function managerOf(source: ImportSource, root: Manifest): Manager {
  const inRoot = (file: string) => path.join(path.dirname(root.path), file);
  const has = (file: string) => source.find(inRoot(file)) !== undefined;
  const [, named, version] = /^(npm|pnpm|yarn|bun)@([\d.]+)/.exec(root.content.packageManager?.value ?? '') ?? [];
  const names = Object.keys(LOCK_FILES) as Name[];
  const name =
    (named as Name | undefined) ??
    names.find((each) => LOCK_FILES[each].some(has)) ??
    (has('pnpm-workspace.yaml') ? 'pnpm' : has('.yarnrc.yml') ? 'yarn' : 'npm');
  const major = version ? Number.parseInt(version, 10) : undefined;
  const yarn = name === 'yarn' ? source.read(inRoot('.yarnrc.yml'), parseYarnSettings) : undefined;
  const isModernYarn = name === 'yarn' && (major === undefined ? !!yarn : major > 1);
  const pnpm = name === 'pnpm' ? source.read(inRoot('pnpm-workspace.yaml'), parsePnpmWorkspace) : undefined;
  const pnpmRunsThem = pnpm?.content.enablePrePostScripts?.value ?? (major ?? 9) >= 9;
  const pnpmLinks = () =>
    pnpm?.content.linkWorkspacePackages?.value ??
    source.read(inRoot('.npmrc'), parseNpmSettings)?.linkWorkspacePackages;
  const { workspaces, overrides, resolutions, pnpm: ofPnpm } = root.content;
  const heeded = {
    npm: [overrides],
    pnpm: [resolutions, ofPnpm?.overrides, pnpm?.content.overrides],
    yarn: [resolutions],
    bun: [overrides ?? resolutions],
  };
  const ofBun = { ...root.content, ...(Array.isArray(workspaces) ? {} : workspaces) };
  const { catalog, catalogs = [] } = (pnpm ?? yarn)?.content ?? ofBun;
  return {
    name,
    version,
    lockFile: inRoot(LOCK_FILES[name].find(has) ?? (name === 'npm' ? 'package-lock.json' : LOCK_FILES[name][0])),
    runsPreAndPost: name === 'pnpm' ? pnpmRunsThem : !isModernYarn,
    isPlugAndPlay: isModernYarn && (yarn?.content.nodeLinker?.value ?? 'pnp') === 'pnp',
    // Where the version is unknown, an order too many does less harm than one too few.
    linksByRange: name !== 'pnpm' || (pnpmLinks() ?? String((major ?? 0) < 9)) !== 'false',
    catalogs: {
      catalog: catalog && rangesOf(catalog),
      catalogs: Object.fromEntries(catalogs.map(({ key, value }) => [key.value, rangesOf(value)])),
    },
    overrides: heeded[name].flatMap((each) => each?.value ?? []),
  };
}

export function rangesOf(entries: Entry<Leaf>[]): Record<string, string> {
  return Object.fromEntries(entries.map(({ key, value }) => [key.value, value.value]));
}
