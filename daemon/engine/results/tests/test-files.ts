import fs from 'node:fs';
import path from 'node:path';
import { groupBy } from '../../../../schema/groups';
import { type PrintedPlace, placesIn } from '../../../../schema/printed-places';
import { containerPathOf, isWithin } from '../../../analysis/paths';
import type { Task } from '../../../analysis/resolved';
import { tryOrUndefined } from '../../../system/async';
import type { FileEntry } from '../../../workspace/scan/snapshot';
import type { JunitCase } from './junit';

const LIBRARY = /[/\\](node_modules|site-packages|vendor)[/\\]/;
/** Where tools that name a class, and not its file, keep that file. */
const CLASS_FILES = [
  { root: '', extension: '.py' },
  { root: 'src/test/java', extension: '.java' },
  { root: 'src/test/kotlin', extension: '.kt' },
];
const MOST_LINES = 400;

/** Finds the files of the workspace that a task's report means. All answers are absolute. */
export class TestFiles {
  readonly #folders: string[];
  readonly #sourcesByName: Map<string, FileEntry[]>;
  readonly #isFile = new Map<string, boolean>();

  constructor(
    readonly task: Task,
    readonly workspace: string,
    sources: readonly FileEntry[],
    report: string,
  ) {
    const ofCommands = task.commands.map(({ directory }) => directory).reverse();
    // The command that wrote the report most likely ran in the nearest folder above it.
    const above = ofCommands.filter((folder) => isWithin(folder, report)).sort((a, b) => b.length - a.length);
    this.#folders = [...new Set([...above, ...ofCommands, task.directory, workspace])];
    this.#sourcesByName = groupBy([...sources], (item) => (item.kind === 'file' ? [path.basename(item.path)] : []));
  }

  fileOf({ file, className = '', suites }: JunitCase): string | undefined {
    for (const written of [file, className, ...suites]) {
      const found = written && this.#find(written);
      if (found) return found;
    }
    // `tests.test_sum.TestCarry` or `com.shop.SumTest$Carry`: the last parts may lie inside the file.
    const parts = /^[\p{L}\p{N}_.$-]{1,300}$/u.test(className) ? className.replace(/\$.*/, '').split('.') : [];
    for (; parts.length; parts.pop()) {
      for (const { root, extension } of CLASS_FILES) {
        const written = parts.join('/') + extension;
        const found = this.#find(path.join(root, written)) ?? this.#sourceEndingIn(written);
        if (found) return found;
      }
    }
    return undefined;
  }

  /** The first line of the test's own file that a failure names; else the first of any file of the project. */
  placeOf(text: string, test: JunitCase, ownFile: string | undefined): PrintedPlace | undefined {
    const find = (written: string) =>
      ownFile && written === path.basename(ownFile)
        ? ownFile
        : (this.#inGoPackage(written, test.className) ?? this.#find(written) ?? this.#sourceEndingIn(written));
    let first: PrintedPlace | undefined;
    for (const line of text.split('\n').slice(0, MOST_LINES)) {
      for (const place of /\d/.test(line) ? placesIn(line, find) : []) {
        if (!place.line) continue;
        if (!ownFile || place.file === ownFile) return place;
        first ??= place;
      }
    }
    return first;
  }

  /** Go prints a file's name alone, and the package's import path ends in its folder. */
  #inGoPackage(written: string, importPath = ''): string | undefined {
    if (!/^[^/\s]+\.go$/.test(written)) return undefined;
    const parts = importPath.split('/').slice(-20);
    for (; parts.length; parts.shift()) {
      const found = this.#find(`${parts.join('/')}/${written}`);
      if (found) return found;
    }
    return undefined;
  }

  #sourceEndingIn(written: string): string | undefined {
    const ending = path.sep + path.normalize(written);
    const found = (this.#sourcesByName.get(path.basename(written)) ?? []).filter((item) => item.path.endsWith(ending));
    return found.length === 1 ? found[0]?.path : undefined;
  }

  #find(written: string): string | undefined {
    return this.#folders
      .map((folder) => path.resolve(folder, this.#onHost(written)))
      .find((file) => {
        if (!isWithin(this.workspace, file) || LIBRARY.test(file.slice(this.workspace.length))) return false;
        if (!this.#isFile.has(file))
          this.#isFile.set(file, !!tryOrUndefined(() => fs.statSync(file, { throwIfNoEntry: false })?.isFile()));
        return this.#isFile.get(file);
      });
  }

  #onHost(written: string): string {
    if (!this.task.image) return written;
    const ofWorkspace = { hostPath: this.workspace, containerPath: containerPathOf(this.workspace) };
    const [mount] = [...this.task.mounts, ofWorkspace]
      .filter(({ containerPath }) => `${written}/`.startsWith(`${containerPath}/`))
      .sort((a, b) => b.containerPath.length - a.containerPath.length);
    return mount ? path.join(mount.hostPath, written.slice(mount.containerPath.length)) : written;
  }
}
