import type { GraphPanels } from '../graph/panels';
import type { Projects } from '../projects';
import type { LogTerminals } from '../terminals/log-terminals';
import type { TimelinePanels } from '../timeline/panels';
import type { SandboxesView } from '../views/sandboxes-view';
import type { ServicesView } from '../views/services-view';
import type { CommandArgs } from '../views/tree';

export interface Parts {
  projects: Projects;
  terminals: LogTerminals;
  servicesView: ServicesView;
  sandboxesView: SandboxesView;
  graph: GraphPanels;
  timelines: TimelinePanels;
}

/** By command id, without the `swage.` prefix. */
export type Commands = Record<string, (args: CommandArgs) => Promise<unknown>>;
