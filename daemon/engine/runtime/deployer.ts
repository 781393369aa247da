// What the engine asks of a runtime that deploys manifests and charts.

import type { Caller } from '../../../schema/protocol';
import type { ReleaseDiff, Workload } from '../../../schema/reports';
import type { Span } from '../../analysis/problem';
import type { ReleaseForm, Service } from '../../analysis/resolved';
import type { LoggedProgress } from './progress';
import type { ServiceDriver } from './services';

export type Release = Service & { form: ReleaseForm };

export interface Deployer {
  /** What its driver applies stays, on failure too. The driver's `remove` removes only what was deployed for a run. */
  find(spec: ReleaseSpec, progress: LoggedProgress): Promise<ServiceDriver>;
  diff(spec: ReleaseSpec, signal: AbortSignal): Promise<Pick<ReleaseDiff, 'deployed' | 'changes'>>;

  /** In place of a release: those of this checkout that have these names, or all. */
  remove(release: Release | string[] | undefined, options: RemovalOptions): Promise<Removal>;
  workloads(release: Release): Promise<Workload[]>;
}

export interface ReleaseSpec {
  release: Release;
  /** The manifest files, in order. */
  files: string[];
  /** For `helm`. */
  env: Caller['env'];
  /** The exact image for a name that a dep has built; any other name stays. */
  pin(image: string): string;
  /** Why the user's settings do not allow a pod, if they do not. */
  objectionTo(podSpec: unknown): string | undefined;
  /** As `file:line:column`. */
  placeOf(at: Span): string;
  takeOver?: boolean;
  pruneAll?: boolean;
}

export interface RemovalOptions {
  /** Claims too. */
  volumes?: boolean;
  /** Claims, namespaces and resource definitions too. */
  pruneAll?: boolean;
  /** False leaves out a chart's delete hooks. */
  hooks?: boolean;
}

export interface Removal {
  /** The names of the services. */
  stopped: string[];
  notes: string[];
}

export function isRelease(service: Service): service is Release {
  return service.form.type === 'release';
}
