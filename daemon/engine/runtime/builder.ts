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
  /** None for the engine's own. */
  platforms: string[];
  target?: string;
  /** For the Dockerfile's `ARG`s. */
  variables: Record<string, string>;
  isOffline: boolean;
  /** For `RUN --mount=type=secret`. */
  secrets: { id: string; content: Buffer }[];
  reusesLayers: boolean;
  /** Whether to pull the base images that the engine has already. */
  pull: boolean;
  /** The image that a dep has built under this name. */
  builtAs(base: string): BuiltImage | undefined;
  logins: Login[];
}

export interface Login {
  /** Undefined for any. */
  registry?: string;
  user: string;
  password: string;
}
