// The files that a worker needs: the build files, what the run's work reads, and for a host task the working tree.

import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../../schema/errors';
import type { Checkout } from '../../analysis/model';
import { ancestorsOf, foldersAbove, isWithin, portablePath } from '../../analysis/paths';
import { literalPattern } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import { isHosted } from '../../engine/plan/hosted';
import type { Plan } from '../../engine/plan/plan';
import type { OutputsOf } from '../../engine/results/outputs';
import type { Ownership } from '../../engine/results/ownership';
import { NO_FILES, type PlanFiles } from '../../engine/results/plan-files';
import { WORKER } from '../../engine/runtime/remote';
import { secretFileOf } from '../../engine/secrets/provider';
import { lstatIfPresent } from '../../system/files';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { Order, SentFile } from '../parcel';
import { worksOf } from './admission';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  scanner: Scanner;
  outputsOf: OutputsOf;
}

const DOTENV = /^\.env\.|\.env$/;
const CREDENTIALS = /^\.(npmrc|netrc)$|\.(pem|key)$/;

export interface Sources {
  items: FileEntry[];
  /** Whether it is of a kind that holds secrets. */
  isPrivate(item: FileEntry): boolean;
  /** Where the worker will have a path of this machine. */
  placeOf(target: string): string;
  sent: Pick<Order, 'files' | 'checkouts'>;
}

/** `analysed` are the files that the project's analysis has looked for. */
export async function gatherSources(uses: Uses, analysed: string[]): Promise<Sources> {
  const { model } = uses.plan;
  const checkoutOf = (target: string) => model.checkouts.find(({ folder }) => isWithin(folder, target));
  const root = commonFolderOf([...model.folders, ...model.files.keys()].filter((each) => !checkoutOf(each)));
  const placeOf = (target: string) => path.posix.join(WORKER.root, portablePath(root, target));
  const secretFiles = secretFilesOf(uses.plan);
  const tree = await workingTree(uses, secretFiles);
  const items = await scan(uses, analysed, tree, (target) => isWithin(root, target) || !!checkoutOf(target));

  const describe = (base: string, checkout?: Checkout) =>
    items
      .filter((item) => checkoutOf(item.path) === checkout)
      .map((item): SentFile => {
        const { kind, mode, size } = item;
        const isAbsolute = kind === 'link' && path.isAbsolute(item.content) && isWithin(root, item.content);
        return {
          path: portablePath(base, item.path),
          kind,
          content: isAbsolute ? placeOf(item.content) : item.content,
          // As in a container, any file from Windows may be a program.
          mode: process.platform === 'win32' ? 0o755 : mode & 0o777,
          size,
          ...(model.ignoreRules.ignores(item.path) && { isIgnored: true }),
          ...(tree.get(item.path) && { isOfTree: true }),
        };
      });
  const repositories = model.folders.filter(
    (folder) => !checkoutOf(folder) && fs.existsSync(path.join(folder, '.git')),
  );
  const markers = repositories.map(
    (folder): SentFile => ({
      path: portablePath(root, path.join(folder, '.git')),
      kind: 'folder',
      content: '',
      mode: 0o755,
      size: 0,
      isIgnored: true,
    }),
  );
  const checkouts = model.checkouts.map((checkout) => {
    const { url, ref, folder, written } = checkout;
    return { url: url === written.value ? url : placeOf(url), ref, files: describe(folder, checkout) };
  });
  return {
    items,
    isPrivate: ({ path: target }) =>
      isPersonal(target, secretFiles) || model.otherFiles.has(target) || CREDENTIALS.test(path.basename(target)),
    placeOf,
    sent: { files: [...describe(root), ...markers], checkouts },
  };
}

function isPersonal(target: string, secretFiles: Set<string>): boolean {
  return secretFiles.has(target) || DOTENV.test(path.basename(target));
}

/** Of every task and service, and not of this run's alone. */
function secretFilesOf({ projectPaths, request }: Plan): Set<string> {
  const files = projectPaths.works.flatMap(({ secrets, directory }) =>
    secrets.flatMap(({ provider, reference }) =>
      provider === 'file' ? secretFileOf(reference, directory, request.caller.home) : [],
    ),
  );
  return new Set(files);
}

/**
 * What a host task sees beside its sources. No key counts it, so a file that is one person's own would get into a result
 * that the next person is given.
 */
async function workingTree({ plan, scanner }: Uses, secretFiles: Set<string>): Promise<Snapshot> {
  const { model, workspace } = plan;
  const hosted = worksOf(plan).find((work) => work.kind === 'task' && isHosted(work));
  if (!hosted) return NO_FILES;
  const folders = new Set(
    model.instances.flatMap(({ directory, directoryCheckout }) => (directoryCheckout ? [] : directory)),
  );
  const includes = [...folders]
    .filter((folder) => ![...ancestorsOf(folder)].some((above) => folders.has(above)))
    .map((folder) => ({ ...literalPattern(workspace, folder, hosted.definition.key.at), skips: model.ignoreRules }));
  // The project's ignore rules do not reach a folder outside its repository.
  const leavesOut = (target: string) =>
    isPersonal(target, secretFiles) || ['.git', 'node_modules'].includes(path.basename(target));
  return scanner.sources('the working tree', workspace, {
    includes,
    excludes: [],
    ignore: { text: [...secretFiles].join('\0'), leavesOut },
  });
}

async function scan(
  { plan, files, scanner, outputsOf }: Uses,
  analysed: string[],
  tree: Snapshot,
  isOfProject: (target: string) => boolean,
): Promise<FileEntry[]> {
  const { workspace } = plan;
  const found = new Map<string, FileEntry>();
  const add = ({ items }: { items: readonly FileEntry[] }) => {
    for (const item of items) if (isOfProject(item.path)) found.set(item.path, item);
  };
  const works = worksOf(plan);
  for (const work of works) {
    const sources = await files.wholeSources(work);
    const mounts = work.mounts.map(({ hostPath }) => hostPath);
    const outside = [...mounts, ...sources.items.map((item) => item.path)].find((target) => !isOfProject(target));
    if (outside)
      throw new UserError(
        `${work.name} cannot be part of a remote run: it reads ${outside}, and only the project's files are sent`,
      );
    add(sources);
    add(await scanner.trees(`mounts of ${work.kind} ${work.name}`, workspace, mounts));
  }
  add(tree);

  // The worker makes these itself, and would take one that it was given for the user's.
  const ownerships = new Map<Task, Ownership>();
  for (const item of found.values())
    for (const task of item.kind === 'folder' ? [] : plan.paths.writersOf(item.path)) {
      const ownership = ownerships.get(task) ?? outputsOf(task).ownership();
      ownerships.set(task, ownership);
      if (ownership.isOwn(item) && ownership.isDisposable(item)) found.delete(item.path);
    }

  const ignoreFiles = [...foldersAbove([...found.keys(), ...analysed])].map((folder) =>
    path.join(folder, '.gitignore'),
  );
  const singles = [...analysed, ...ignoreFiles].filter(
    (file) => isOfProject(file) && lstatIfPresent(file)?.isDirectory() === false,
  );
  const at = { file: '', start: 0, end: 0 };
  add(
    await scanner.sources('what a worker analyses', workspace, {
      includes: singles.map((file) => literalPattern(workspace, file, at)),
      excludes: [],
    }),
  );
  return [...found.values()];
}

function commonFolderOf([first = '', ...others]: string[]): string {
  const folder = [first, ...ancestorsOf(first)].find((each) => others.every((other) => isWithin(each, other)));
  if (!folder) throw new UserError("a remote run needs the project's files on one drive");
  return folder;
}
