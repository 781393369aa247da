import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import newMatcher, { type Ignore } from 'ignore';
import { ancestorsOf, isWithin, portablePath } from '../../analysis/paths';
import type { IgnoreRules } from '../../analysis/patterns/sources';
import { tryOrUndefined } from '../../system/async';
import { decodePath, raw } from '../../system/file-names';
import { lstatIfPresent } from '../../system/files';
import { gitVariables } from '../../system/git';
import { sha256 } from '../../system/hash';
import { programFile } from '../../system/programs';
import { isSettled, type Stamp, sameStamp } from '../../system/stamps';

/** Even a project without a `.gitignore` does not mean these. */
const ALWAYS_IGNORED = ['node_modules/', '.turbo/'];
const IN_REPOSITORY = /(^|\/)\.git(\/|$)/;

interface Rules {
  matcher: Ignore;
  /** Of all the texts that they were made from. */
  digest: string;
}

interface Remembered<T> {
  value: T;
  stamp: Stamp | undefined;
  isSettled: boolean;
  /** When it was last compared with the disk. */
  epoch: number;
}

const byFolder = new Map<string, GitIgnore>();

export function ignoreRulesOf(folder: string): IgnoreRules & Pick<GitIgnore, 'assumeTracked'> {
  const rules = byFolder.get(folder) ?? new GitIgnore(folder);
  byFolder.set(folder, rules);
  return rules;
}

/**
 * What git ignores in a project, which need not be in a repository. A tracked file is never ignored. The user's
 * global excludes are not read: with them a file would count on one machine and not on the next.
 */
class GitIgnore implements IgnoreRules {
  readonly #files = new Map<string, Remembered<unknown>>();
  readonly #rules = new Map<string, Rules & { epoch: number }>();
  readonly #matchers = new Map<string, Ignore>();
  #top: { folder: string; gitFolder?: string } | undefined;
  /** What was read holds until the event loop turns, or a scan begins. */
  #epoch = 0;
  #isTurnAwaited = false;
  #assumed: { paths: Set<string>; digest: string } | undefined;

  constructor(readonly project: string) {}

  /** For a copy of a working tree, which has no index to ask. */
  assumeTracked(targets: string[]): void {
    const { folder } = this.#findTop();
    this.#assumed = { paths: new Set(targets.map((target) => portablePath(folder, target))), digest: 'assumed' };
  }

  ignores(target: string): boolean {
    const { folder } = this.#findTop();
    if (target === folder || !isWithin(folder, target)) return false;
    const relative = portablePath(folder, target);
    if (IN_REPOSITORY.test(relative)) return true;
    const { matcher } = this.#rulesIn(path.dirname(target));
    const [asFile, asFolder] = [matcher.ignores(relative), matcher.ignores(`${relative}/`)];
    const isMatched = asFile !== asFolder && lstatIfPresent(target)?.isDirectory() ? asFolder : asFile;
    return isMatched && !this.#tracked().paths.has(relative);
  }

  stateAbove(folder: string): string {
    this.#epoch++;
    return isWithin(this.#findTop().folder, folder) ? `${this.#rulesIn(folder).digest} ${this.#tracked().digest}` : '';
  }

  /** A repository that ignores the whole project, such as one of dotfiles in the home folder, is not the project's. */
  #findTop(): { folder: string; gitFolder?: string } {
    if (this.#top) return this.#top;
    const folder = [this.project, ...ancestorsOf(this.project)].find((each) => fs.existsSync(path.join(each, '.git')));
    if (folder) {
      const dotGit = path.join(folder, '.git');
      const linked = tryOrUndefined(() => /^gitdir: (.*)/.exec(fs.readFileSync(dotGit, 'utf8'))?.[1]);
      this.#top = { folder, gitFolder: linked ? path.resolve(folder, linked) : dotGit };
      if (!this.ignores(this.project)) return this.#top;
      this.#rules.clear();
    }
    this.#top = { folder: this.project };
    return this.#top;
  }

  /** Those of a folder and of all above it, as one list with paths from the top. */
  #rulesIn(folder: string): Rules {
    const known = this.#rules.get(folder);
    if (known?.epoch === this.#epoch) return known;
    const top = this.#findTop();
    const isTop = folder === top.folder;
    const above = isTop ? undefined : this.#rulesIn(path.dirname(folder));
    const files = [
      isTop && top.gitFolder && path.join(top.gitFolder, 'info', 'exclude'),
      path.join(folder, '.gitignore'),
    ];
    const text = files.map((file) => (file ? this.#read(file, () => readIfPresent(file)) : '')).join('\n');
    let rules = above;
    if (!rules || text.trim()) {
      const prefix = portablePath(top.folder, folder);
      const digest = sha256(raw(`${above?.digest}\0${prefix}\0${text}`));
      const matcher =
        this.#matchers.get(digest) ??
        newMatcher({ ignorecase: false, allowRelativePaths: true })
          .add(above?.matcher ?? ALWAYS_IGNORED)
          .add(text.split(/\r?\n/).map((line) => fromTop(line, prefix)));
      this.#matchers.set(digest, matcher);
      rules = { matcher, digest };
    }
    this.#rules.set(folder, { ...rules, epoch: this.#epoch });
    return rules;
  }

  /** The files in git's index, and the folders that hold them. */
  #tracked(): { paths: Set<string>; digest: string } {
    if (this.#assumed) return this.#assumed;
    const { folder, gitFolder } = this.#findTop();
    if (!gitFolder) return { paths: new Set(), digest: '' };
    return this.#read(path.join(gitFolder, 'index'), () => {
      // A repository's own settings can name a program for git to start.
      const args = ['-c', 'core.fsmonitor=false', 'ls-files', '-z'];
      const { stdout } = spawnSync(programFile('git', {}), args, {
        cwd: folder,
        env: gitVariables(process.env),
        maxBuffer: 2 ** 30,
        windowsHide: true,
      });
      const paths = new Set<string>();
      for (const file of stdout ? decodePath(stdout).split('\0') : [])
        for (let step = file; step !== '.' && !paths.has(step); step = path.posix.dirname(step)) paths.add(step);
      return { paths, digest: sha256(stdout ?? '') };
    });
  }

  #read<T>(file: string, read: () => T): T {
    if (!this.#isTurnAwaited) {
      this.#isTurnAwaited = true;
      setImmediate(() => {
        this.#isTurnAwaited = false;
        this.#epoch++;
      }).unref();
    }
    const known = this.#files.get(file) as Remembered<T> | undefined;
    if (known?.epoch === this.#epoch) return known.value;
    const stamp = tryOrUndefined(() => lstatIfPresent(file));
    const isSame = known?.isSettled && (stamp && known.stamp ? sameStamp(stamp, known.stamp) : stamp === known.stamp);
    const settled = !stamp || isSettled(stamp, Date.now());
    const value = isSame ? known.value : read();
    this.#files.set(file, { value, stamp, isSettled: settled, epoch: this.#epoch });
    return value;
  }
}

function readIfPresent(file: string): string {
  return tryOrUndefined(() => decodePath(fs.readFileSync(raw(file))).replace(/^\uFEFF/, '')) ?? '';
}

/** A line of the `.gitignore` in the folder `prefix`, as it would read in the topmost one. */
function fromTop(line: string, prefix: string): string {
  if (!prefix || !line.trim() || line.startsWith('#')) return line;
  const negation = line.startsWith('!') ? '!' : '';
  const pattern = line.slice(negation.length);
  const isAnchored = pattern.trimEnd().slice(0, -1).includes('/');
  return `${negation}/${prefix.replace(/[\\*?[\]]/g, '\\$&')}/${isAnchored ? pattern.replace(/^\//, '') : `**/${pattern}`}`;
}
