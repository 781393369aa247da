// What the extension and the timeline's page say to each other.
import type { RunRecord } from '../../schema/reports';

export type ToPage =
  /** `now` is by the daemon's clock. The page may be on another machine. */
  { type: 'run'; file: string; run: RunRecord; now: number } | { type: 'trouble'; text: string };

export type FromPage = { type: 'ready' } | { type: 'log'; task: string; log: string };

export interface Saved {
  file?: string;
  run?: string;
  /** Absent until the user chooses. */
  filter?: 'all' | 'worked' | 'critical';
  zoom: number;
  scroll: { left: number; top: number };
  selected?: string;
}
