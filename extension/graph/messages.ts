// What the extension and the graph's page say to each other.
import type { Status } from '../../schema/status';
import type { GraphNode } from './model';

export type ToPage =
  | { type: 'graph'; file: string; nodes: GraphNode[]; canRun: boolean }
  /** Those that have changed, by node id. Null is one that has gone. */
  | { type: 'statuses'; statuses: [string, Status | null][]; trouble?: string }
  | { type: 'focus'; id: string };

export type Action = 'reveal' | 'run' | 'stop' | 'log';

export type FromPage = { type: 'ready' } | { type: Action; kind: GraphNode['kind']; name: string };
