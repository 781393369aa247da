// What an importer makes of another tool's files: tasks and services with a build file's keys, placed in those files.

import type { ServiceFields, TaskFields } from '../../../schema/build-file';
import type { IgnoreRules, SourceSet } from '../patterns/sources';
import type { Problem, Span } from '../problem';
import type { Leaf, Located } from '../text/located';
import type { SourceFile } from '../text/parse';
import type { Dotenv } from '../variables/dotenv';

/** What no key of a build file says. */
export interface Imported {
  /** Beside `src`. */
  sources?: SourceSet;
  /** The command that takes arguments, if others follow it. */
  mainCommand?: Leaf;
  /** Variables that hold absolute paths, and so stay out of the key. */
  locations?: Record<string, string>;
  /** Why it always runs, with the remedy. */
  uncachedBecause?: string;
  /** It always runs, but equal inputs have the same effect, so its dependents can be cached. */
  isRepeatable?: boolean;
  /**
   * It runs nothing and is shown nowhere. It only carries files and deps to its dependents, as does a package that
   * lacks a script. This text names those files in messages.
   */
  transit?: string;
  /** It starts in its image's directory, whatever it is given of the project. */
  keepsWorkdir?: boolean;
  /** Filled for each caller, only for the problems that they report. */
  checks?: Leaf[];
  /** It installs packages, and is done if they are there, whoever installed them. */
  install?: Install;
  /** The keys that say more of it, for the editor: those of `turbo.json`, and overrides. */
  configuredAt?: Leaf[];
}

export interface Install {
  folder: string;
  lockFile: string | undefined;
  /** By folder from the root, with "" for that itself. */
  packages: Map<string, { external: Record<string, string>; linked: string[]; optional: string[] }>;
  pins: Pin[];
}

/** An entry of `overrides` or `resolutions`: the package `name` is to have a version in the range `to`. */
export interface Pin {
  name: string;
  to: string;
  /** Only in place of these versions. */
  from?: string;
  /** Only below this package. */
  parent?: string;
}

interface Common {
  /** As the importing file names it. */
  name: string;
  /** Where it is declared, with its name there. */
  key: Leaf;
  file: SourceFile;
  directory: string;
  /** The start of its name that groups it in lists, with the colon. */
  prefix: string;
  /** Other names that it answers to. */
  aliases?: string[];
  /** Beside the names in `deps` and `needs`, which are looked up in the importing file. */
  deps?: { written: Leaf; target: ImportedTask; isOrderOnly?: boolean }[];
  needs?: { written: Leaf; target: ImportedService; hostName: string }[];
  problems: Problem[];
  imported: Imported;
}

export type ImportedTask = Common & { kind: 'task'; fields: Located<TaskFields> };
export type ImportedService = Common & { kind: 'service'; fields: Located<ServiceFields> };
export type ImportedWork = ImportedTask | ImportedService;

/** What an importer gets. */
export interface ImportSource {
  /** The absolute path that `imports` names. */
  path: string;
  /** Where it does. */
  at: Span;
  /** The entry's `merge`, with absolute paths. */
  merge?: Leaf[];
  /** Undefined if there is no such file. */
  dotenv(path: string): Dotenv | undefined;
  find(path: string): { path: string; isFolder: boolean } | undefined;
  foldersIn(path: string): string[];
  ignoreRules: IgnoreRules;
  /** Undefined if there is no such file. Its problems are shown, but stop only the work that they are given to. */
  read<File extends SourceFile>(path: string, parser: (path: string, text: string) => File): File | undefined;
  /** The same for a problem that is found later. */
  report(problem: Problem): void;
  /** Lays the importing file's overrides over a task or service, which an importer does once for each. */
  override(work: ImportedWork): Overridden;
}

/** Whether any override has a key, and whether one resets it. */
export interface Overridden {
  has(key: keyof TaskFields | keyof ServiceFields): boolean;
  resets(key: keyof TaskFields): boolean;
}

export function literal(value: string, at: Span): Leaf {
  return { value, at, isLiteral: true };
}
