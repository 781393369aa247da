// What the engine asks of a runtime that builds images.

import type { BuiltImage } from '../../../schema/built-image';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { LoggedProgress } from './progress';

export interface Builder {
  build(spec: ImageSpec, progress: LoggedProgress): Promise<BuiltImage>;
  /** Whether the engine still has it under its tags, and its bases under theirs. */
  holds(image: BuiltImage): Promise<boolean>;
}

export interface ImageSpec {
  /** The context, by relative path with forward slashes. */
  files: Map<string, FileEntry>;
  /** `path` is its place among the files, if it has one. */
  dockerfile: { text: string; path?: string };
  tags: string[];
  push: boolean;
  platform?: string;
  target?: string;
  /** For the Dockerfile's `ARG`s. */
  variables: Record<string, string>;
  isOffline: boolean;
  /** Whether to pull a base image that the engine has already. */
  pulls(base: string): boolean;
  logins: Login[];
}

export interface Login {
  /** Undefined for any. */
  registry?: string;
  user: string;
  password: string;
}
