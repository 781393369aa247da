// What the engine asks of a runtime that deploys manifests and charts.
import type { Caller } from '../../../schema/protocol';
import type { ReleaseDiff, Workload } from '../../../schema/reports';
import type { ReleaseForm, Service } from '../../analysis/resolved';
import type { LoggedProgress, ServiceHandle } from './runtime';

export type Release = Service & { form: ReleaseForm };

export interface Deployer {
  /** Resolves when its workloads are ready. What it has applied stays, on failure too; the handle's `stop` leaves it. */
  deploy(spec: ReleaseSpec, lifetime: 'run' | 'up', progress: LoggedProgress): Promise<ServiceHandle>;
  diff(spec: ReleaseSpec, signal: AbortSignal): Promise<Pick<ReleaseDiff, 'deployed' | 'changes'>>;
  /** Removes it if this process deployed it for a run. */
  endRun(release: Release): Promise<void>;
  /** Without a release: all that belong to this checkout. */
  remove(release: Release | undefined, options: RemovalOptions): Promise<Removal>;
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
  takeOver?: boolean;
  pruneAll?: boolean;
}

export interface RemovalOptions {
  /** Claims too. */
  volumes?: boolean;
  /** Claims, namespaces and resource definitions too. */
  pruneAll?: boolean;
}

export interface Removal {
  /** The names of the services. */
  stopped: string[];
  notes: string[];
}

export function isRelease(service: Service): service is Release {
  return service.form.type === 'release';
}
