import type { ImageSpec } from '../../../engine/runtime/builder';

/** One run of a builder. */
export interface BuildRequest {
  spec: ImageSpec;
  /** In place of the spec's, with its bases under the names that they have on the engine. */
  dockerfile: ImageSpec['dockerfile'];
  /** Those of the spec's that this run is for. */
  platforms: string[];
  args: Record<string, string>;
  needsBuildKit: boolean;
  /** A private folder, which all runs for the spec share. */
  staging: string;
}
