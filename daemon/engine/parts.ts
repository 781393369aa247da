import type { Settings } from '../../schema/settings';
import type { Store } from '../cache/store';
import type { StateFiles, TaskState } from '../cache/task-states';
import type { Runs } from '../runs/runs';
import type { Scanner } from '../workspace/scan/scanner';
import type { KeptPlaces } from './places/kept-places';
import type { Locks } from './results/locks';
import type { Executions } from './run/executions';
import type { Runtimes } from './runtime/runtime';
import type { ServicePool } from './services/service-pool';

/** What lives as long as the engine, and is shared by all its runs. */
export interface Parts {
  workspace: string;
  home: string;
  stateFolder: string;
  isDaemon: boolean;
  settings(): Settings;
  scanner: Scanner;
  store: Store;
  states: StateFiles<TaskState>;
  /** The digest that last ran under each image name. */
  images: StateFiles<string>;
  runs: Runs;
  locks: Locks;
  runtimes: Runtimes;
  executions: Executions;
  services: ServicePool;
  keptPlaces: KeptPlaces;
}
