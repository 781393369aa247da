// What the extension and the graph's page say to each other.

import type { Tone } from '../../schema/status';

export interface GraphNode {
  /** A task and a service may share a name. */
  id: string;
  kind: 'task' | 'service';
  name: string;
  dependsOn: string[];
}

export interface NodeState {
  tone: Tone;
  text: string;
}

export type ToPage =
  | { type: 'graph'; file: string; nodes: GraphNode[]; canRun: boolean }
  | { type: 'states'; states: Record<string, NodeState> }
  | { type: 'focus'; id: string };

export type FromPage = { type: 'ready' } | { type: 'reveal' | 'run'; kind: GraphNode['kind']; name: string };
