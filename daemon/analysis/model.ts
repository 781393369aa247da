import type { CacheFields, ServiceFields, TaskFields } from '../../schema/build-file';
import type { ClusterDefinition } from '../../schema/environment';
import type { Imported } from './imports/imported';
import type { IgnoreRules } from './patterns/sources';
import type { Problem } from './problem';
import type { Entry, Leaf, Located } from './text/located';
import type { ParsedFile, SourceFile } from './text/parse';
import type { Dotenv } from './variables/dotenv';

/** The analysis does no I/O: whoever calls it brings the files. Paths are absolute. */
export interface Texts {
  /** What is at a path, with symbolic links resolved. */
  find(path: string): { path: string; isFolder: boolean } | undefined;
  /** The text of a file that `find` gave, or why there is none. */
  read(path: string): string | Error;
  /** What `parser` makes of a text. The result may be that of an earlier analysis. */
  parse<Parsed extends { text: string }>(
    path: string,
    text: string,
    parser: (path: string, text: string) => Parsed,
  ): Parsed;
  /** The names of the folders in a folder. */
  foldersIn(path: string): string[];
  /** For the project in this folder. They look at the disk when they are asked, and not before. */
  ignoreRulesOf(folder: string): IgnoreRules;
  /** Where a repository is kept once it has been fetched. */
  checkoutOf(url: string, ref: string): string;
}

/** All build files that one root file leads to. It knows no variables from outside. */
export interface Model {
  root: Instance;
  instances: Instance[];
  files: Map<string, ParsedFile>;
  /** The `package.json`, `turbo.json` and Compose files that are imported. */
  importedFiles: Map<string, SourceFile>;
  /** The `.env` and ignore files, in which problems have places too. */
  otherFiles: Map<string, { text: string }>;
  /** By canonical name. */
  tasks: Map<string, TaskDefinition>;
  services: Map<string, ServiceDefinition>;
  /** Tasks without a name that anyone can use. See `Imported.transit`. */
  transits: TaskDefinition[];
  /** They are only extended, so nothing but `extend` reaches them. */
  templates: TaskDefinition[];
  environments: Map<string, EnvironmentDefinition>;
  ignoreRules: IgnoreRules;
  caches: Map<string, { instance: Instance; fields: Located<CacheFields> }>;
  checkouts: Checkout[];
  /** Outputs must lie inside one of these. */
  folders: string[];
  /** Problems of whole files; an error among them stops every run. Others sit on their task or service. */
  problems: Problem[];
  /** Problems of imported files and of templates. They stop only the work that has them among its own too. */
  importProblems: Problem[];
  /** Every name written in a file, with what it stands for. */
  mentions: Mention[];
}

/** A file as seen from one task directory. A file that two folders include is two instances. */
export interface Instance {
  file: ParsedFile;
  directory: string;
  /** The canonical prefix with its trailing colon; empty for the root. */
  prefix: string;
  /** The repository that the file comes from, if it does. */
  checkout?: Checkout;
  /** The one that the task directory lies in. */
  directoryCheckout?: Checkout;
  /** Root `envs`, with the values of `with` in place. */
  variables: Map<string, Variable>;
  /** What tells it from instances of the same file and directory with another `with`. */
  inputs: string[];
  dotenv: Dotenv;
  links: Map<string, Link>;
  tasks: Map<string, TaskDefinition>;
  services: Map<string, ServiceDefinition>;
}

/** A git repository at one `ref`. */
export interface Checkout {
  /** A path is absolute. */
  url: string;
  ref: string;
  written: Leaf;
  folder: string;
  isFetched: boolean;
}

export interface Link {
  kind: 'reference' | 'include';
  prefix: Leaf;
  /** The prefix is made from a folder's name. */
  isOfGlob?: boolean;
  /** Undefined when the file could not be loaded. */
  target: Instance | undefined;
}

export interface Variable extends Entry<Leaf> {
  /** The file whose root `envs` and `.env` a reference in the value falls back on. */
  scope: Instance;
  /** It comes from `with`, so `scope` is the file that passes it, and nothing else is looked at. */
  isInput?: boolean;
  /** Nothing from outside takes its place. */
  isOfMatrix?: boolean;
  /** The one of the file or of a base that it is laid over. */
  hides?: Variable;
}

interface DefinitionBase {
  name: string;
  key: Leaf;
  instance: Instance;
  deps: Edge<TaskDefinition>[];
  needs: Need[];
  variables: Map<string, Variable>;
  labels: Map<string, string[]>;
  /** An error here stops only the runs that reach it. */
  problems: Problem[];
  /** `written` is the entry of `imports`. */
  imported?: Imported & { by: Instance; written: Leaf };
}

export interface TaskDefinition extends DefinitionBase {
  kind: 'task';
  /** With what `extend` brings. */
  fields: Located<TaskFields>;
  base?: TaskDefinition;
  isTemplate?: boolean;
  /** Of the group over a matrix: the task as it was written, and those that were made of it. */
  matrix?: { written: TaskDefinition; members: TaskDefinition[] };
  /** Of a task that a matrix has made: its values. */
  combination?: Variable[];
  /** Of an image task. Paths are absolute. */
  context?: { folder: string; dockerfile: string; ignoreFile: string; ignoreText: string };
}

export interface ServiceDefinition extends DefinitionBase {
  kind: 'service';
  fields: Located<ServiceFields>;
  init?: Edge<TaskDefinition>;
}

export type Definition = TaskDefinition | ServiceDefinition;

export interface Edge<Target> {
  written: Leaf;
  target: Target;
  /** The dep comes first and its files are there, but it has no part in the cache key. */
  isOrderOnly?: boolean;
}

export interface Need extends Edge<ServiceDefinition> {
  hostName: string;
}

type EnvironmentDefinition = { key: Leaf; instance: Instance } & (
  | { kind: 'docker'; host?: Leaf }
  | { kind: 'kubernetes'; fields: Located<ClusterDefinition> }
);

export interface Mention {
  kind: Definition['kind'];
  written: Leaf;
  from: Instance;
  /** The prefixes that the name starts with, in order. */
  via: Link[];
  target: Definition | undefined;
}
